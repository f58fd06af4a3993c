// Runs a bundle's one layer, which has one input, one weight, a residual and a leaky ReLU.

#include <stdio.h>

#include "net_layers.h"

int main(void) {
  const float x = 3, weight = -2, added = 1;
  float y = 0;
  net_session* session;
  net_conv* conv;
  net_buffer input, residual, output;
  if (net_open(&session, NULL) || net_create(&conv, session, 0) || net_set_weights(conv, &weight, NULL) ||
      net_allocate(session, &input, 4) || net_allocate(session, &residual, 4) ||
      net_allocate(session, &output, 4) || net_write(session, input, &x, 4) ||
      net_write(session, residual, &added, 4) ||
      net_enqueue_fused(conv, input, residual, output, NET_LINEAR, 0.5f) ||
      net_read(session, output, &y, 4)) {
    return 1;
  }
  printf("%g\n", (double)y);
  puts(net_enqueue(conv, input, output, NET_LINEAR));
  puts(net_enqueue_fused(conv, input, output, output, NET_LINEAR, 0.5f));
  net_release(session, input), net_release(session, residual), net_release(session, output);
  net_destroy(conv);
  net_close(session);
  return 0;
}
