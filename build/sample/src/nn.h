/* A small quantised network library. Each kernel comes twice, scalar and in HVX, with the same results.
 * Images are height x width x channels. A real value is scale * (byte - zero). No pointer need be aligned. */
#ifndef NN_H
#define NN_H

#include <stdint.h>

typedef struct {
  int inputs, outputs;
  uint8_t input_zero, weight_zero;
  const uint8_t *weights; /* inputs x outputs */
  const int32_t *bias;
} nn_dense;

/* A square window that slides over an image without padding. */
typedef struct {
  int height, width, channels;
  int size, stride;
  int out_height, out_width;
} nn_window;

/* byte = clamp(zero + round(sum * multiplier / 2^shift)), where a half rounds up.
 * The product must fit 31 bits, and shift is at least 1. */
typedef struct {
  int16_t multiplier;
  int shift;
  uint8_t zero;
} nn_scale;

typedef void nn_fully_connected(const nn_dense *layer, const uint8_t *input, int32_t *sums);
/* The filter's inputs are size x size x channels. */
typedef void nn_conv(const nn_window *window, const nn_dense *filter, const uint8_t *image, int32_t *sums);
typedef void nn_max_pool(const nn_window *window, const uint8_t *image, uint8_t *output);
typedef void nn_requantize(const nn_scale *scale, const int32_t *sums, int count, uint8_t *output);

nn_fully_connected nn_fully_connected_scalar, nn_fully_connected_hvx;
nn_conv nn_conv_scalar, nn_conv_hvx;
nn_max_pool nn_max_pool_scalar, nn_max_pool_hvx;
nn_requantize nn_requantize_scalar, nn_requantize_hvx;

/* The first channel of the pixel in a given row of the window for output (y, x). */
static inline const uint8_t *nn_window_row(const nn_window *w, const uint8_t *image, int y, int x, int row) {
  return image + ((y * w->stride + row) * w->width + x * w->stride) * w->channels;
}

#endif
