// Reads the serial form. A number is 64 bits, little-endian; bytes are a length and then the data.
//
// A reader that runs out of data sets `failed` and returns zeros from then on, so one check at the end is
// enough.

#ifndef AT_WIRE_H
#define AT_WIRE_H

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

// A view of bytes that it does not own.
typedef struct {
  const unsigned char* data;
  size_t size;
} at_span;

typedef struct {
  at_span rest;
  bool failed;
} at_reader;

static inline at_span at_text(const char* text) {
  return (at_span){(const unsigned char*)text, strlen(text)};
}

static inline bool at_same(at_span a, at_span b) {
  return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

// A span as a string for the caller to free, or NULL without memory.
static inline char* at_copy(at_span span) {
  char* copy = calloc(span.size + 1, 1);
  if (copy && span.size) memcpy(copy, span.data, span.size);
  return copy;
}

static inline at_span at_take(at_reader* reader, uint64_t size) {
  reader->failed |= size > reader->rest.size;
  if (reader->failed) return at_text("");
  at_span taken = {reader->rest.data, (size_t)size};
  reader->rest.data += taken.size;
  reader->rest.size -= taken.size;
  return taken;
}

static inline uint64_t at_number(at_reader* reader) {
  at_span bytes = at_take(reader, 8);
  uint64_t number = 0;
  for (size_t i = 0; i < bytes.size; ++i) number |= (uint64_t)bytes.data[i] << 8 * i;
  return number;
}

// Reads a number that must be less than `limit`.
static inline size_t at_below(at_reader* reader, size_t limit) {
  uint64_t number = at_number(reader);
  reader->failed |= number >= limit;
  return reader->failed ? 0 : (size_t)number;
}

static inline size_t at_size(at_reader* reader) { return at_below(reader, SIZE_MAX / 2); }

static inline at_span at_bytes(at_reader* reader) { return at_take(reader, at_number(reader)); }

// Reads the length of a list. Every item takes 8 bytes or more, so the remaining data bound it.
static inline size_t at_count(at_reader* reader) { return at_below(reader, reader->rest.size / 8); }

// Reads the length of a list, and returns a zeroed array for its items. The caller frees it.
static inline void* at_list(at_reader* reader, size_t* count, size_t item_size) {
  *count = at_count(reader);
  void* items = calloc(*count + 1, item_size);
  reader->failed |= !items;
  if (!items) *count = 0;
  return items;
}

#endif
