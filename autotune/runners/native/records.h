// What a bundle has found out about its targets and steps on one device and driver, kept in the cache folder.
// Without a folder, nothing is remembered.

#ifndef AT_RECORDS_H
#define AT_RECORDS_H

#include <sys/file.h>
#include <time.h>

#include "bundle.h"

typedef struct {
  uint64_t passed, failed, timed;  // A bit for each of a step's candidates. A target has only the first.
  uint64_t best, nanoseconds;      // The candidate that tuning found fastest, and its time.
  uint64_t attempts, started;      // How many attempts in a row never ended, and when the last one began.
  uint64_t reached;                // The most of a network's steps that an attempt has created.
} at_record;

// A process that is killed leaves the same trace as one that crashes, so only a second attempt settles it.
enum { AT_MAX_ATTEMPTS = 2 };

static inline uint64_t at_bit(uint64_t candidate) { return (uint64_t)1 << candidate; }

static inline bool at_record_path(char path[AT_MAX_PATH], const at_device* device, uint64_t key) {
  return at_cache_path(path, &device->cl, device->id, device->binaries_folder, key, "record");
}

static inline at_record at_recall(const at_session* session, uint64_t key) {
  at_record record = {0};
  char path[AT_MAX_PATH];
  size_t size = 0;
  unsigned char* data = at_record_path(path, &session->device, key) ? at_load_file(path, &size) : NULL;
  if (data && size == sizeof record) memcpy(&record, data, size);
  free(data);
  return record;
}

static inline bool at_remember(const at_session* session, uint64_t key, at_record record) {
  char path[AT_MAX_PATH];
  // A kernel may take the whole phone down, and the attempt has to be known after that.
  const bool durable = record.attempts > at_recall(session, key).attempts;
  return at_record_path(path, &session->device, key) && at_save_file(path, &record, sizeof record, durable);
}

static inline void at_count_attempts(at_session* session, uint64_t attempts) {
  at_record record = at_recall(session, session->attempt);
  record.attempts = attempts, record.started = (uint64_t)time(NULL);
  at_remember(session, session->attempt, record);
}

// Notes that work begins which may crash the process, unless it has begun already.
static inline void at_begin_attempt(at_session* session, uint64_t key) {
  if (session->attempt == key) return;
  session->attempt = key;
  at_count_attempts(session, at_recall(session, key).attempts + 1);
}

// Notes how many of a network's steps exist. Earlier attempts that ended before there were only killed.
static inline void at_note_progress(at_session* session, size_t steps) {
  if (!session->attempt) return;
  at_record record = at_recall(session, session->attempt);
  if (steps <= record.reached) return;
  record.reached = steps, record.attempts = 1;
  at_remember(session, session->attempt, record);
}

static inline void at_end_attempt(at_session* session) {
  if (session->attempt) at_count_attempts(session, 0);
  session->attempt = 0;
}

// Waits until no other thread or process works in the folder, whose attempt would look like a crash.
static inline int at_lock_folder(const at_session* session) {
  const char* path = session->device.binaries_folder;
  const int folder = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
  if (folder >= 0) flock(folder, LOCK_EX);
  return folder;
}

static inline void at_unlock_folder(int folder) {
  if (folder >= 0) flock(folder, LOCK_UN), close(folder);
}

#endif
