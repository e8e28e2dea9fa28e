#include "nn.h"

void nn_fully_connected_scalar(const nn_dense *layer, const uint8_t *input, int32_t *sums) {
  for (int out = 0; out < layer->outputs; out++) {
    int32_t sum = layer->bias[out];
    for (int i = 0; i < layer->inputs; i++)
      sum += (input[i] - layer->input_zero) * (layer->weights[i * layer->outputs + out] - layer->weight_zero);
    sums[out] = sum;
  }
}
