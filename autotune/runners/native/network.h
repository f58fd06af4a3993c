// Runs an exported network: a layer for each step, between the buffers of the target's `tensors`. The first
// of those are the network's inputs, and then its outputs.
//
//   bindings   list of (variable's name, bytes), and for each of the caller's buffers in the step's Plans:
//              0, an index in `tensors` | 1, an offset in the weights

#ifndef AT_NETWORK_H
#define AT_NETWORK_H

#include <errno.h>
#include <sys/mman.h>

#include "replay.h"
#include "tuning.h"

typedef struct {
  at_session session;
  size_t inputs, outputs;
  at_extent* extents;  // Room for one of each of those.
  at_span weights;     // While it is loaded.
  const at_target* target;
  at_layer tensors, *layers;
  at_command_buffers commands;
  at_replay* replays;  // NULL, or for each step what is replayed from there on.
} at_network;

// The size and the checksum of the weights.
typedef struct {
  size_t bytes;
  uint32_t checksum;
} at_weights;

// Adler-32, as in zlib.
static inline uint32_t at_adler32(const unsigned char* data, size_t size) {
  enum { MODULUS = 65521, RUN = 5552 };  // No sum of a run can overflow.
  uint32_t low = 1, high = 0;
  for (size_t start = 0; start < size; start += RUN, low %= MODULUS, high %= MODULUS) {
    for (size_t i = start; i < size && i < start + RUN; ++i) high += low += data[i];
  }
  return high << 16 | low;
}

// Passes a step its buffers: the caller's `given` ones in each call, and without those all the others.
static inline bool at_bind_step(at_network* network, size_t step, const cl_mem* given) {
  at_device* device = &network->session.device;
  at_layer* layer = &network->layers[step];
  at_reader bindings = {network->target->steps[step].bindings, false};
  bool ok = true;
  for (size_t count = at_count(&bindings); ok && count; --count) {
    const at_span name = at_bytes(&bindings), value = at_bytes(&bindings);
    ok = given || at_bind_variable(device, &layer->plan, name, value);
  }
  for (size_t i = 0; ok && bindings.rest.size; ++i) {
    const size_t in_weights = at_size(&bindings), place = at_size(&bindings);
    const bool is_given = !in_weights && place < network->inputs + network->outputs;
    if (is_given != (given != NULL)) continue;
    ok = in_weights
             ? at_upload(layer, i, network->weights.data + place)
             : at_bind_buffer(device, &layer->plan, i, (given ? given : network->tensors.memories)[place]);
  }
  return ok;
}

// Enqueues the network. `given` has a buffer for each input and then each output.
static inline bool at_enqueue_network(at_network* network, const cl_mem* given) {
  at_device* device = &network->session.device;
  for (size_t i = 0; i < network->inputs + network->outputs; ++i) {
    const char* name = i < network->inputs ? "input" : "output";
    if (!at_bind_tensor(&network->tensors, i, name, given[i], &network->extents[i])) return false;
    for (size_t earlier = 0; i >= network->inputs && earlier < i; ++earlier) {
      if (at_overlap(network->extents[earlier], network->extents[i]))
        return at_fail(device, AT_REFUSED, "an output overlaps another tensor");
    }
  }
  for (size_t i = 0; i < network->target->step_count; ++i) {
    const at_replay replay = network->replays ? network->replays[i] : (at_replay){NULL, 0};
    if (replay.buffer && at_enqueue_replay(&network->commands, device, replay.buffer)) {
      i += replay.layers - 1;
    } else if (!at_bind_step(network, i, given) ||
               !at_enqueue(device, &network->layers[i].plan.stages[AT_EACH_CALL], 0, NULL)) {
      return false;
    }
  }
  return true;
}

// Does the same for the caller. If the inputs can have faults, it waits, and fails if they do.
static inline bool at_call_network(at_network* network, const cl_mem* given) {
  at_device* device = &network->session.device;
  at_reader faults = {network->target->faults, false};
  bool ok = at_enqueue_network(network, given);
  for (size_t i = 0; ok && faults.rest.size; ++i) {
    const at_span text = at_bytes(&faults);
    unsigned char absent = 0;
    ok = at_read(device, network->tensors.memories[network->inputs + network->outputs], i, &absent, 1) &&
         (absent || at_fail(device, AT_REFUSED, "%.*s; check the model's inputs", (int)text.size,
                            (const char*)text.data));
  }
  return ok;
}

// Runs the network on the host's memory, through buffers that it keeps from its first such call on.
static inline bool at_run_network(at_network* network, const void* const* inputs, void* const* outputs) {
  at_device* device = &network->session.device;
  const at_buffer* buffers = network->tensors.plan.buffers;
  cl_mem* tensors = network->tensors.memories;
  const size_t count = network->inputs + network->outputs;
  for (size_t i = 0; i < count; ++i) {
    if (!tensors[i] && !(tensors[i] = at_new_buffer(device, buffers[i].size))) return false;
    if (i < network->inputs && !at_write(device, tensors[i], 0, inputs[i], buffers[i].size)) return false;
  }
  bool ok = at_call_network(network, tensors);
  for (size_t i = network->inputs; ok && i < count; ++i)
    ok = at_read(device, tensors[i], 0, outputs[i - network->inputs], buffers[i].size);
  return ok;
}

// Whether a step uses one of the caller's tensors, which change from call to call.
static inline bool at_takes_given(const at_network* network, size_t step) {
  at_reader bindings = {network->target->steps[step].bindings, false};
  for (size_t texts = 2 * at_count(&bindings); texts; --texts) at_bytes(&bindings);
  while (bindings.rest.size) {
    const size_t in_weights = at_size(&bindings), place = at_size(&bindings);
    if (!in_weights && place < network->inputs + network->outputs) return true;
  }
  return false;
}

// Records each run of the other steps, and returns whether any has a command buffer.
static inline bool at_record_steps(at_network* network) {
  const size_t count = network->target->step_count;
  bool any = false;
  network->replays = calloc(count, sizeof *network->replays);
  for (size_t first = 0, end = 0; network->replays && first < count; first = ++end) {
    while (end < count && !at_takes_given(network, end)) ++end;
    network->replays[first] = at_record_layers(&network->commands, network->layers + first, end - first);
    any = any || network->replays[first].buffer;
  }
  return any;
}

static inline void at_release_replays(at_network* network) {
  for (size_t i = 0; network->replays && i < network->target->step_count; ++i) {
    if (network->replays[i].buffer) network->commands.release(network->replays[i].buffer);
  }
  free(network->replays);
  network->replays = NULL;
}

// The first start waits for the trial, so a slow network gets fewer turns.
enum { AT_REPLAY_TRIAL_NANOSECONDS = 30000000 };

// Whether the network gives the expected outputs from its command buffers, and takes less time that way.
static inline bool at_replays_faster(at_network* network) {
  const at_target* target = network->target;
  at_replay* const ways[] = {NULL, network->replays};
  uint64_t least[] = {UINT64_MAX, UINT64_MAX};
  at_layer bench = {0};
  bool ok = at_create_bench(&bench, &network->session, target->tensors, &target->check);
  for (int turn = 0; ok && turn < 2 * AT_TURNS; ++turn) {
    network->replays = ways[turn % 2];
    ok = at_poison(&bench, AT_OUTPUT) && at_poison(&network->tensors, AT_SCRATCH) &&
         at_finish(&network->session.device);
    const uint64_t start = wall_clock();
    ok = ok && at_enqueue_network(network, bench.memories) && at_finish(&network->session.device);
    const uint64_t time = wall_clock() - start;
    if (time < least[turn % 2]) least[turn % 2] = time;
    if (turn % 2 && (uint64_t)turn * time > AT_REPLAY_TRIAL_NANOSECONDS) break;
  }
  network->replays = ways[1];
  ok = ok && at_has_expected_outputs(&bench, &target->check);
  at_destroy_layer(&bench);
  return ok && (double)least[1] < AT_MARGIN * (double)least[0];
}

// Keeps command buffers only if a trial shows that they help. That takes a cache folder to remember it in,
// and to keep a crash from repeating.
static inline void at_choose_replays(at_network* network) {
  at_session* session = &network->session;
  const uint64_t key = at_hash(network->target->key, "replay", strlen("replay"));
  at_record record = at_recall(session, key);
  if (network->target->step_count < AT_MIN_RECORDED || !session->device.binaries_folder || record.failed ||
      record.attempts >= AT_MAX_ATTEMPTS || !at_find_command_buffers(&session->device, &network->commands))
    return;
  if (record.passed) {
    at_record_steps(network);
    return;
  }
  at_begin_attempt(session, key);
  record.passed = at_record_steps(network) && at_replays_faster(network), record.failed = !record.passed;
  at_remember(session, key, record);
  at_end_attempt(session);
  if (record.failed) at_release_replays(network);
}

static inline void at_unload_network(at_network* network) {
  at_release_replays(network);
  for (size_t i = 0; network->layers && i < network->target->step_count; ++i)
    at_destroy_layer(&network->layers[i]);
  free(network->layers);
  network->layers = NULL;
  at_destroy_layer(&network->tensors);
  at_free_scratch(&network->session);
}

// Creates the buffers and the layers, and prepares the weights. `chosen` has each step's Plan.
static inline bool at_create_steps(at_network* network, const at_span* chosen) {
  at_session* session = &network->session;
  const at_target* target = network->target;
  if (!(network->layers = calloc(target->step_count, sizeof *network->layers)))
    return at_no_memory(&session->device);
  bool ok = at_create_layer(&network->tensors, session, target->tensors, NULL);
  for (size_t i = 0; ok && i < target->step_count; ++i) {
    ok = at_create_layer(&network->layers[i], session, chosen[i], target) && at_bind_step(network, i, NULL) &&
         at_prepare(&network->layers[i]);
    if (ok) at_note_progress(session, i + 1);
  }
  return ok;
}

// Does the same, and then checks the whole network, which covers the kernels that have no check of their own.
static inline bool at_create_and_check(at_network* network, const at_span* chosen) {
  at_session* session = &network->session;
  const at_target* target = network->target;
  at_layer bench = {0};
  at_begin_attempt(session, target->key);
  const bool ok = at_create_bench(&bench, session, target->tensors, &target->check) &&
                  at_create_steps(network, chosen) && at_poison(&bench, AT_OUTPUT) &&
                  at_enqueue_network(network, bench.memories) &&
                  at_has_expected_outputs(&bench, &target->check);
  at_destroy_layer(&bench);
  at_record record = at_recall(session, target->key);
  record.passed = ok, record.failed = !ok && session->device.status != AT_INTERRUPTED;
  at_remember(session, target->key, record);
  return ok;
}

static inline bool at_load_network(at_session* session, const at_target* target, void* what) {
  at_network* network = what;
  const at_record record = at_recall(session, target->key);
  if (record.failed) return at_fail(&session->device, AT_REFUSED, "it failed an earlier check");
  at_span* chosen = calloc(target->step_count, sizeof *chosen);
  bool ok = chosen || at_no_memory(&session->device);
  for (size_t i = 0; ok && i < target->step_count; ++i) {
    const at_candidate* candidate = at_choose_candidate(session, target, &target->steps[i]);
    if ((ok = candidate != NULL)) chosen[i] = candidate->plan;
  }
  network->target = target;
  const bool trusted = record.passed || at_is_verified(session, target);
  ok = ok && (trusted ? at_create_steps(network, chosen) : at_create_and_check(network, chosen));
  if (!ok) at_unload_network(network);
  free(chosen);
  return ok;
}

// Loads the best target with these weights. Errors call them `name`.
static inline bool at_load_weights(at_network* network, at_weights expected, at_span weights,
                                   const char* name) {
  at_device* device = &network->session.device;
  if (weights.size != expected.bytes) {
    return at_fail(device, AT_REFUSED, "%s has %zu bytes, but this model's weights have %zu", name,
                   weights.size, expected.bytes);
  }
  if (at_adler32(weights.data, weights.size) != expected.checksum)
    return at_fail(device, AT_REFUSED, "%s is damaged, or holds the weights of another export", name);
  network->weights = weights;
  if (!at_choose_target(&network->session, at_load_network, network)) return false;
  const int lock = at_lock_folder(&network->session);
  at_choose_replays(network);
  at_unlock_folder(lock);
  return true;
}

static inline bool at_load_weights_file(at_network* network, at_weights expected, const char* path) {
  at_device* device = &network->session.device;
  if (!path) return at_fail(device, AT_REFUSED, "the path of the weights is NULL");
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  struct stat about;
  const bool found = file >= 0 && !fstat(file, &about);
  const size_t size = found ? (size_t)about.st_size : 0;
  void* data = size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0) : NULL;
  const bool ok = found && data != MAP_FAILED
                      ? at_load_weights(network, expected, (at_span){data, size}, path)
                      : at_fail(device, AT_REFUSED, "cannot read %s: %s", path, strerror(errno));
  if (data && data != MAP_FAILED) munmap(data, size);
  if (file >= 0) close(file);
  return ok;
}

#endif
