// The runner's messages: a length, and then that many bytes in the serial form.

#ifndef AT_MESSAGES_H
#define AT_MESSAGES_H

#include <errno.h>
#include <unistd.h>

#include "device.h"

#define MAX_MESSAGE ((size_t)1 << 28)

typedef struct {
  unsigned char* data;
  size_t size, capacity;
} message;

typedef enum { RECEIVED, ENDED, TRUNCATED, OVERSIZED } receive_status;

// Appends `size` bytes for the caller to fill. Without memory the process aborts, which its parent reports.
static unsigned char* extend(message* to, size_t size) {
  if (!to->data || size > to->capacity - to->size) {
    to->capacity = to->size + size + to->size / 2 + 64;
    if (!(to->data = realloc(to->data, to->capacity))) abort();
  }
  to->size += size;
  return to->data + to->size - size;
}

static void encode(unsigned char* to, uint64_t number) {
  for (int i = 0; i < 8; ++i) to[i] = (unsigned char)(number >> 8 * i);
}

static void put_number(message* to, uint64_t number) { encode(extend(to, 8), number); }

// Appends a length, and then that many bytes for the caller to fill.
static unsigned char* reserve_bytes(message* to, size_t size) {
  put_number(to, size);
  return extend(to, size);
}

static void put_bytes(message* to, at_span bytes) {
  memcpy(reserve_bytes(to, bytes.size), bytes.data, bytes.size);
}

static void put_failure(message* reply, at_status status, const char* reason) {
  reply->size = 0;
  put_number(reply, status);
  put_bytes(reply, at_text(reason));
}

static at_reader reader_of(const message* from) { return (at_reader){{from->data, from->size}, false}; }

// Reads or writes `size` bytes. Returns how many were moved before the file ended or failed.
static size_t transfer(int file, unsigned char* data, size_t size, bool writing) {
  size_t done = 0;
  while (done < size) {
    const ssize_t moved =
        writing ? write(file, data + done, size - done) : read(file, data + done, size - done);
    if (moved > 0) {
      done += (size_t)moved;
    } else if (moved == 0 || errno != EINTR) {
      break;
    }
  }
  return done;
}

// On a link that treats its bytes as text, the ones that it would change are escaped: see remote/escaping.py.
typedef enum { BINARY, ESCAPED } link_mode;
enum { ESCAPE = 0x10, FLIP = 0x40, CTRL_Z = 0x1a };

static bool write_bytes(int file, link_mode mode, unsigned char* data, size_t size) {
  if (mode == BINARY) return transfer(file, data, size, true) == size;
  unsigned char part[16384];
  for (size_t done = 0; done < size;) {
    size_t length = 0;
    while (done < size && length + 2 <= sizeof part) {
      const unsigned char byte = data[done++];
      const bool special = byte == '\n' || byte == '\r' || byte == CTRL_Z || byte == ESCAPE;
      if (special) part[length++] = ESCAPE;
      part[length++] = special ? byte ^ FLIP : byte;
    }
    if (transfer(file, part, length, true) < length) return false;
  }
  return true;
}

// Reads `size` bytes, and returns how many it got. It never reads past them, and undoes the escaping in
// place.
static size_t read_bytes(int file, link_mode mode, unsigned char* data, size_t size) {
  if (mode == BINARY) return transfer(file, data, size, false);
  size_t done = 0;
  bool flipped = false;
  for (size_t got; (got = transfer(file, data + done, size - done, false));) {
    for (size_t i = done, end = done + got; i < end; ++i) {
      const bool escape = !flipped && data[i] == ESCAPE;
      if (!escape) data[done++] = flipped ? data[i] ^ FLIP : data[i];
      flipped = escape;
    }
  }
  return done;
}

static bool send_message(int file, link_mode mode, const message* sent) {
  unsigned char length[8];
  encode(length, sent->size);
  return write_bytes(file, mode, length, 8) && write_bytes(file, mode, sent->data, sent->size);
}

static receive_status receive_message(int file, link_mode mode, message* received) {
  unsigned char length[8];
  const size_t got = read_bytes(file, mode, length, 8);
  if (got < 8) return got ? TRUNCATED : ENDED;
  at_reader reader = {{length, 8}, false};
  const size_t size = at_below(&reader, MAX_MESSAGE + 1);
  if (reader.failed) return OVERSIZED;
  received->size = 0;
  return read_bytes(file, mode, extend(received, size), size) == size ? RECEIVED : TRUNCATED;
}

#endif
