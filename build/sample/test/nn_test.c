/* Holds each kernel, scalar and in HVX, against the outputs that reference.py computed on the host. */
#include "nn.h"

#include "cases.h"
#include "harness.h"

typedef struct {
  nn_conv *conv;
  nn_fully_connected *fully_connected;
  nn_max_pool *max_pool;
  nn_requantize *requantize;
} kernels;

enum { ROOM = 1024, MARGIN = 128, UNTOUCHED = 0xA5 };
static int32_t output[ROOM];

/* Filled with a pattern, so that neither an earlier result nor a write past the end goes unseen. */
static void *blank_output(void) {
  for (unsigned i = 0; i < sizeof output; i++) ((uint8_t *)output)[i] = UNTOUCHED;
  return output;
}

static void check(const void *expected, int bytes, int element) {
  static const uint8_t margin[MARGIN] = {[0 ... MARGIN - 1] = UNTOUCHED};
  expect_equal("output", output, expected, bytes, element);
  expect_equal("after the output, byte ", (uint8_t *)output + bytes, margin, MARGIN, 1);
}

#define CHECK(expected)                                                      \
  _Static_assert(sizeof expected + MARGIN <= sizeof output, "raise ROOM"); \
  check(expected, sizeof expected, sizeof *expected)

static void test_conv(const void *argument) {
  const kernels *nn = argument;
  nn->conv(&conv_window, &conv_layer, conv_input, blank_output());
  CHECK(conv_expected);
}

static void test_fully_connected(const void *argument) {
  const kernels *nn = argument;
  nn->fully_connected(&dense_layer, dense_input, blank_output());
  CHECK(dense_expected);
}

static void test_max_pool(const void *argument) {
  const kernels *nn = argument;
  nn->max_pool(&pool_window, pool_input, blank_output());
  CHECK(pool_expected);
}

static void test_requantize(const void *argument) {
  const kernels *nn = argument;
  nn->requantize(&requantize_scale, requantize_input, sizeof requantize_expected, blank_output());
  CHECK(requantize_expected);
}

static void test_network(const void *argument) {
  const kernels *nn = argument;
  uint8_t features[ROOM], pooled[ROOM];
  const int count = net_conv_window.out_height * net_conv_window.out_width * net_conv_layer.outputs;
  nn->conv(&net_conv_window, &net_conv_layer, net_input, blank_output());
  nn->requantize(&net_scale, output, count, features);
  nn->max_pool(&net_pool_window, features, pooled);
  nn->fully_connected(&net_dense_layer, pooled, blank_output());
  CHECK(net_expected);
}

#define KERNELS(kind) {nn_conv_##kind, nn_fully_connected_##kind, nn_max_pool_##kind, nn_requantize_##kind}
#define SUITE(suite, nn)                                                                    \
  {suite, "Conv", test_conv, &nn}, {suite, "FullyConnected", test_fully_connected, &nn},    \
      {suite, "MaxPool", test_max_pool, &nn}, {suite, "Requantize", test_requantize, &nn}, \
      {suite, "Network", test_network, &nn}

static const kernels scalar = KERNELS(scalar);

#ifdef __hexagon__
#include "hvx.h"

static const kernels hvx = KERNELS(hvx);
static const test_case cases[] = {SUITE("Scalar", scalar), SUITE("Hvx", hvx)};

/* Measured by a store from the vector unit, so the line proves that there is one. */
static void describe_processor(void) {
  static volatile union {
    HVX_Vector vectors[2];
    uint8_t bytes[2 * HVX_BYTES];
  } probe;
  probe.vectors[0] = Q6_V_vsplat_R(-1);
  int length = 0;
  while (probe.bytes[length]) length++;
  print("HVX vectors hold "), print_number(length), print(" bytes\n");
}
#else
static const test_case cases[] = {SUITE("Scalar", scalar)};

static void describe_processor(void) { print("ARM: scalar kernels only\n"); }
#endif

int main(char **argv) {
  describe_processor();
  return run_tests(cases, sizeof cases / sizeof *cases, argv);
}
