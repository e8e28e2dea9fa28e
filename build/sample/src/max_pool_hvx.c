#include "hvx.h"

void nn_max_pool_hvx(const nn_window *window, const uint8_t *image, uint8_t *output) {
  for (int y = 0; y < window->out_height; y++)
    for (int x = 0; x < window->out_width; x++, output += window->channels)
      for (int first = 0; first < window->channels; first += HVX_BYTES) {
        int lanes = at_most(window->channels - first, HVX_BYTES);
        HVX_Vector best = Q6_V_vzero();
        for (int row = 0; row < window->size; row++)
          for (int column = 0; column < window->size; column++) {
            const uint8_t *pixel = nn_window_row(window, image, y, x, row) + column * window->channels;
            best = Q6_Vub_vmax_VubVub(best, hvx_load(pixel + first, lanes));
          }
        hvx_store(output + first, best, lanes);
      }
}
