#include "nn.h"

void nn_max_pool_scalar(const nn_window *window, const uint8_t *image, uint8_t *output) {
  for (int y = 0; y < window->out_height; y++)
    for (int x = 0; x < window->out_width; x++)
      for (int channel = 0; channel < window->channels; channel++) {
        uint8_t best = 0;
        for (int row = 0; row < window->size; row++)
          for (int column = 0; column < window->size; column++) {
            uint8_t value = nn_window_row(window, image, y, x, row)[column * window->channels + channel];
            if (value > best) best = value;
          }
        *output++ = best;
      }
}
