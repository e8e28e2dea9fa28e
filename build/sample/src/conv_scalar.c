#include "nn.h"

void nn_conv_scalar(const nn_window *window, const nn_dense *filter, const uint8_t *image, int32_t *sums) {
  const int span = window->size * window->channels;
  for (int y = 0; y < window->out_height; y++)
    for (int x = 0; x < window->out_width; x++)
      for (int out = 0; out < filter->outputs; out++) {
        int32_t sum = filter->bias[out];
        for (int row = 0; row < window->size; row++) {
          const uint8_t *pixels = nn_window_row(window, image, y, x, row);
          const uint8_t *weights = filter->weights + row * span * filter->outputs + out;
          for (int i = 0; i < span; i++)
            sum += (pixels[i] - filter->input_zero) * (weights[i * filter->outputs] - filter->weight_zero);
        }
        *sums++ = sum;
      }
}
