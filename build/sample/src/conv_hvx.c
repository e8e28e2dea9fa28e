#include "hvx.h"

void nn_conv_hvx(const nn_window *window, const nn_dense *filter, const uint8_t *image, int32_t *sums) {
  const int span = window->size * window->channels;
  for (int y = 0; y < window->out_height; y++)
    for (int x = 0; x < window->out_width; x++, sums += filter->outputs)
      for (int first = 0; first < filter->outputs; first += HVX_WORDS) {
        int lanes = at_most(filter->outputs - first, HVX_WORDS);
        HVX_Vector sum = hvx_load(filter->bias + first, 4 * lanes);
        for (int row = 0; row < window->size; row++)
          sum = hvx_accumulate(sum, filter, row * span, first, lanes, nn_window_row(window, image, y, x, row), span);
        hvx_store(sums + first, sum, 4 * lanes);
      }
}
