// Attention in one launch, whose scores never reach memory and are floats whatever the tensors' type:
//
//   output = softmax(GAIN · score(query keyᵀ)) value
//
// Each view has all of the axes, and the stride 0 along those that it lacks:
//
//   axes       [HEADS, along any number of axes][QUERIES][KEYS][CHANNELS, or VALUE_CHANNELS]
//   operands   query, key, value, and then the masks
//
// EXPRESSION   the body of a function of a `product`, and of x3, x4 and so on for the masks
// GAIN         a positive factor
// IS_EMPTY     whether the output is zero for a query whose exponentials have the sum `total`

#include "operands.h"

#define QUERY_AXIS (RANK - 3)
#define KEY_AXIS (RANK - 2)
#define CHANNEL_AXIS (RANK - 1)

// The largest score starts here and not at -infinity, which could not be subtracted from a masked score.
#define LEAST_SCORE (-FLT_MAX)

// Defines element0, element1 and so on, which read one element of an operand.
#define OPERAND(number, type)                                                          \
  INLINE type##_value element##number(global const type* operand, const Place place) { \
    type##_value value;                                                                \
    load_##type(&value, operand, number + 1, &place);                                  \
    return value;                                                                      \
  }
OPERAND_TYPES
#undef OPERAND

INLINE Place place_in(const Place* head, const int query, const int key, const int channel) {
  Place place = *head;
  place.along[QUERY_AXIS] = query, place.along[KEY_AXIS] = key, place.along[CHANNEL_AXIS] = channel;
  return place;
}

#define OPERAND(number, type) global const type* restrict operand##number,
INLINE float score(OPERAND_TYPES const Place* head, const int query, const int key, const float product) {
#undef OPERAND
  global const int* table = head->table;
  const Place place = place_in(head, min(query, QUERIES - 1), min(key, KEYS - 1), 0);
#define OPERAND(number, type) \
  const type##_value x##number = number < 3 ? 0 : element##number(operand##number, place);
  OPERAND_TYPES
#undef OPERAND
  EXPRESSION
}

INLINE float normalised(const float sum, const float total) { return IS_EMPTY ? 0 : sum * (1 / total); }
