// Runs one dot product instruction in each work-item, on a word or on a vector of VECTOR words.
//
//   words  [pixels, weights][work-items]

#include "common/dot.h"

#if VECTOR == 1
typedef int wordv;
#define multiply_add dot_product
#else
#include "cpu/vector_dot.h"
#endif

kernel void probe_dot(global const wordv* words, global wordv* output) {
  const uint item = get_global_id(0);
  output[item] = multiply_add(words[item], words[get_global_size(0) + item], (wordv)1);
}
