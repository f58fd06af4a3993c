// Runs a bundle's one int8 layer, which takes three pixels of one channel to two filters.

#include <stdio.h>

#include "net_layers.h"

static void say(const char* failure) {
  if (failure) puts(failure);
}

int main(void) {
  const uint8_t x[] = {3, 7, 200};
  const int8_t weights[] = {3, -2};
  const int32_t bias[] = {1, -4};
  const float scales[] = {1, 0.5f};
  const net_quantization quantization = {0.25f, 4, 0.25f, 10, 1, 0};
  uint8_t y[6];
  net_session* session;
  net_conv* conv;
  net_buffer input, output;
  say(net_open(&session, NULL));
  say(net_create(&conv, session, (net_layer)0));
  say(net_allocate(session, &input, sizeof x));
  say(net_allocate(session, &output, sizeof y));
  say(net_write(session, input, x, sizeof x));
  say(net_set_weights(conv, weights, NULL));
  say(net_set_quantized_weights(conv, weights, scales, bias, &quantization));
  say(net_enqueue(conv, input, output, NET_LINEAR));
  say(net_read(session, output, y, sizeof y));
  printf("%d %d %d %d %d %d\n", y[0], y[1], y[2], y[3], y[4], y[5]);
  net_destroy(conv);
  net_release(session, input), net_release(session, output);
  net_close(session);
  return 0;
}
