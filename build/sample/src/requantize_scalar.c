#include "nn.h"

void nn_requantize_scalar(const nn_scale *scale, const int32_t *sums, int count, uint8_t *output) {
  const int32_t half = 1 << (scale->shift - 1);
  for (int i = 0; i < count; i++) {
    int32_t value = ((sums[i] * scale->multiplier + half) >> scale->shift) + scale->zero;
    output[i] = value < 0 ? 0 : value > 255 ? 255 : value;
  }
}
