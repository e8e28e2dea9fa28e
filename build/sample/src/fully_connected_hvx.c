#include "hvx.h"

void nn_fully_connected_hvx(const nn_dense *layer, const uint8_t *input, int32_t *sums) {
  for (int first = 0; first < layer->outputs; first += HVX_WORDS) {
    int lanes = at_most(layer->outputs - first, HVX_WORDS);
    HVX_Vector bias = hvx_load(layer->bias + first, 4 * lanes);
    hvx_store(sums + first, hvx_accumulate(bias, layer, 0, first, lanes, input, layer->inputs), 4 * lanes);
  }
}
