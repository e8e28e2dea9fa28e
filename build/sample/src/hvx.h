/* What the HVX kernels share. */
#ifndef HVX_H
#define HVX_H

#if !defined(__HVX__) || __HVX_LENGTH__ != 128
#error "These kernels need HVX with 128-byte vectors."
#endif

#include <hexagon_types.h>
#include <hvx_hexagon_protos.h>

#include "nn.h"

enum { HVX_BYTES = 128, HVX_WORDS = 32 };

static inline int at_most(int value, int limit) { return value < limit ? value : limit; }

/* Loads and stores touch `bytes` bytes only, so the last vector of a buffer may be partial. */
static inline HVX_Vector hvx_load(const void *from, int bytes) {
  if (bytes == HVX_BYTES) return *(const HVX_UVector *)from;
  HVX_Vector vector = Q6_V_vzero();
  __builtin_memcpy(&vector, from, bytes);
  return vector;
}

static inline void hvx_store(void *to, HVX_Vector vector, int bytes) { __builtin_memcpy(to, &vector, bytes); }

/* Adds `count` inputs, which meet the weights from row `row` on, to the sums of `lanes` outputs from `first`. */
static inline HVX_Vector hvx_accumulate(HVX_Vector sums, const nn_dense *layer, int row, int first, int lanes,
                                        const uint8_t *input, int count) {
  const HVX_Vector zero = Q6_V_vsplat_R(layer->weight_zero);
  for (int i = 0; i < count; i++) {
    HVX_Vector bytes = hvx_load(layer->weights + (row + i) * layer->outputs + first, lanes);
    HVX_Vector words = Q6_V_lo_W(Q6_Wuw_vunpack_Vuh(Q6_V_lo_W(Q6_Wuh_vunpack_Vub(bytes))));
    int value = input[i] - layer->input_zero;
    sums = Q6_Vw_vmpyiacc_VwVwRh(sums, Q6_Vw_vsub_VwVw(words, zero), Q6_R_combine_RlRl(value, value));
  }
  return sums;
}

#endif
