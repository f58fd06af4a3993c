// Times launches, by the device's events or by the host's clock. Times are in nanoseconds.

#ifndef AT_STOPWATCH_H
#define AT_STOPWATCH_H

#include <time.h>

#include "plan.h"

// The stages of one pass, none of them empty.
typedef struct {
  size_t count;
  const struct at_stage** stages;
} pass;

static inline uint64_t wall_clock(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

// An event's timestamp, or zero if the driver has none. clocks.py decides whether these can be trusted.
static inline uint64_t event_clock(at_device* device, cl_event event, cl_uint moment) {
  cl_ulong clock = 0;
  device->cl.GetEventProfilingInfo(event, moment, sizeof clock, &clock, NULL);
  return clock;
}

static inline void free_events(at_device* device, cl_event* events, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    if (events[i]) device->cl.ReleaseEvent(events[i]);
  }
  free(events);
}

// Runs a stage once, and gives the time that its kernels took.
static inline bool run_stage(at_device* device, const struct at_stage* stage, bool wall, uint64_t* time) {
  *time = 0;
  if (!stage->count) return true;
  cl_event* events = calloc(stage->count, sizeof *events);
  if (!events) return at_no_memory(device);
  bool ok = at_finish(device);
  const uint64_t start = wall_clock();
  ok = ok && at_enqueue(device, stage, stage->count, events);
  ok = at_finish(device) && ok;
  if (wall) *time = wall_clock() - start;
  for (size_t i = 0; ok && !wall && i < stage->count; ++i) {
    *time += event_clock(device, events[i], CL_PROFILING_COMMAND_END) -
             event_clock(device, events[i], CL_PROFILING_COMMAND_START);
  }
  free_events(device, events, stage->count);
  return ok;
}

static inline bool enqueue_passes(at_device* device, pass work, size_t repeats, cl_event* last) {
  for (size_t step = 1, steps = repeats * work.count; step <= steps; ++step) {
    if (!at_enqueue(device, work.stages[(step - 1) % work.count], last && step == steps, last)) return false;
  }
  return true;
}

// Times passes by the host's clock. This and time_by_events record the clock after one warm-up pass, and then
// after each sample of `repeats` passes.
static inline bool time_by_wall(at_device* device, pass work, size_t samples, size_t repeats,
                                uint64_t* clock) {
  for (size_t i = 0; i <= samples; ++i) {
    if (!enqueue_passes(device, work, i ? repeats : 1, NULL) || !at_finish(device)) return false;
    clock[i] = wall_clock();
  }
  return true;
}

// Times passes by their events. A `spin` kernel, if given, keeps the device busy while the launches are
// enqueued, so that they run back to back. `in_time` says whether it lasted long enough.
static inline bool time_by_events(at_device* device, pass work, size_t samples, size_t repeats,
                                  uint64_t* clock, const struct at_stage* spin, bool* in_time) {
  cl_event* events = calloc(samples + 2, sizeof *events);
  if (!events) return at_no_memory(device);
  cl_event* spin_event = &events[samples + 1];
  bool ok =
      !spin || (at_enqueue(device, spin, 1, spin_event) && AT_CALL(device, AT_CRASHED, Flush, device->queue));
  for (size_t i = 0; ok && i <= samples; ++i) ok = enqueue_passes(device, work, i ? repeats : 1, &events[i]);
  if (ok && *spin_event) {
    cl_int state = CL_COMPLETE;
    device->cl.GetEventInfo(*spin_event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL);
    *in_time = state != CL_COMPLETE;
  }
  ok = at_finish(device) && ok;
  for (size_t i = 0; ok && i <= samples; ++i)
    clock[i] = event_clock(device, events[i], CL_PROFILING_COMMAND_END);
  free_events(device, events, samples + 2);
  return ok;
}

#endif
