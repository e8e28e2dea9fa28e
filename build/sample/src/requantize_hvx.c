#include "hvx.h"

void nn_requantize_hvx(const nn_scale *scale, const int32_t *sums, int count, uint8_t *output) {
  const HVX_Vector half = Q6_V_vsplat_R(1 << (scale->shift - 1)), zero = Q6_V_vsplat_R(scale->zero);
  const int multiplier = Q6_R_combine_RlRl(scale->multiplier, scale->multiplier);
  for (int first = 0; first < count; first += HVX_WORDS) {
    int lanes = at_most(count - first, HVX_WORDS);
    HVX_Vector product = Q6_Vw_vmpyiacc_VwVwRh(half, hvx_load(sums + first, 4 * lanes), multiplier);
    HVX_Vector words = Q6_Vw_vadd_VwVw(Q6_Vw_vasr_VwR(product, scale->shift), zero);
    HVX_Vector halfwords = Q6_Vh_vpack_VwVw_sat(words, words);
    hvx_store(output + first, Q6_Vub_vpack_VhVh_sat(halfwords, halfwords), lanes);
  }
}
