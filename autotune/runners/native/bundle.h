// What an exported bundle holds, and the session that runs it on a device. export/tables.py writes the
// tables.
//
//   bundle ─► a target for each device or family of GPUs ─► its steps ─► each step's candidates, which are
//   Plans

#ifndef AT_BUNDLE_H
#define AT_BUNDLE_H

#include <ctype.h>

#include "plan.h"

// A check that was recorded at export, in the serial form that check.h reads.
typedef struct {
  at_span noise, constants, expected;
} at_recording;

typedef struct {
  const char* algorithm;
  size_t kernels;  // The same number for a step's candidates that differ only in their work-groups.
  // The caller's buffers come first in these Plans, and are the same in all of a step's candidates. The
  // second is what checks and duels run. It differs only for slices of wider tensors, which it makes itself.
  at_span plan, trial;
} at_candidate;

// A layer, or in a network also one launch of a generated kernel, which has no check of its own.
typedef struct {
  const char* name;
  uint64_t key;    // A digest, under which the cache keeps what is known about it.
  size_t repeats;  // How often it runs in each call. Of steps with the same key, only the first counts.
  size_t candidate_count;
  const at_candidate* candidates;
  at_recording check;
  at_span bindings;  // See network.h.
} at_step;

typedef struct {
  const char *name, *family;
  // The device that it was exported for, or NULLs if it is portable. The release is empty unless the driver's
  // version does not show it.
  const char *model, *driver, *release;
  bool verified;  // Whether each step's first candidate was checked on that device and driver.
  uint64_t key;
  size_t step_count;
  const at_step* steps;
  // Of a network: a Plan with the buffers between the steps, and the check of the whole.
  at_span tensors;
  at_recording check;
  // The texts of the faults that its inputs may have, such as an index that is out of range. The buffer after
  // the outputs has a byte for each, which a call clears if it finds that one.
  at_span faults;
} at_target;

// A word in a GPU's name or vendor, and the family that it shows.
typedef struct {
  const char *word, *family;
} at_family;

// A network with several input sizes has one of these for each.
typedef struct {
  size_t target_count;
  const at_target* targets;
  size_t family_count;
  const at_family* families;
  const at_span* texts;  // The programs' preambles and sources. A Plan holds only their numbers.
} at_bundle;

typedef struct at_scratch {
  struct at_scratch* next;
  at_buffer shape;
  cl_mem memory;
} at_scratch;

typedef struct {
  at_device device;
  const at_bundle* bundle;
  char name[AT_MAX_TEXT], driver[2 * AT_MAX_TEXT];
  const char* family;
  at_scratch* scratch;  // What its layers share.
  uint64_t attempt;     // The key of the work that may crash, while that lasts: see records.h.
  // The target that served last, how it is known to be right, and what was passed over first.
  const at_target* target;
  const char* verdict;
  char warning[AT_MAX_TEXT];
  int loss;  // How much the warning is about: see choosing.h.
} at_session;

static inline bool at_ends_with(const at_opencl* cl, cl_device_id id, cl_uint query, const char* end) {
  char text[AT_MAX_TEXT] = "";
  cl->GetDeviceInfo(id, query, sizeof text - 1, text, NULL);
  size_t length = strlen(text);
  while (length && isspace((unsigned char)text[length - 1])) text[--length] = 0;
  return length >= strlen(end) && strcmp(text + length - strlen(end), end) == 0;
}

// Whether a device is of a target's model. Some Adreno drivers give the model only in the version.
static inline bool at_is_model(const at_opencl* cl, cl_device_id id, const at_target* target) {
  return target->model && (at_ends_with(cl, id, CL_DEVICE_NAME, target->model) ||
                           at_ends_with(cl, id, CL_DEVICE_VERSION, target->model));
}

static inline const char* at_family_of(const at_opencl* cl, cl_device_id id, const at_bundle* bundle) {
  if (!(at_type_of(cl, id) & CL_DEVICE_TYPE_GPU)) return "cpu";
  for (const at_family* one = bundle->families; one < bundle->families + bundle->family_count; ++one) {
    if (at_mentions(cl, id, CL_DEVICE_NAME, one->word) || at_mentions(cl, id, CL_DEVICE_VENDOR, one->word))
      return one->family;
  }
  return "";
}

// How well a target suits a device, the best first.
typedef enum {
  AT_SAME_DRIVER,
  AT_SAME_MODEL,
  AT_SAME_FAMILY,
  AT_PORTABLE,
  AT_OTHER_DEVICE,
  AT_RANKS
} at_rank;

static inline at_rank at_rank_of(const at_session* session, const at_target* target) {
  const at_opencl* cl = &session->device.cl;
  const cl_device_id id = session->device.id;
  if (at_is_model(cl, id, target)) {
    const bool same = at_ends_with(cl, id, CL_DRIVER_VERSION, target->driver) &&
                      (at_mentions(cl, id, CL_DEVICE_VERSION, target->release) ||
                       at_platform_mentions(cl, at_platform_of(cl, id), target->release));
    return same ? AT_SAME_DRIVER : AT_SAME_MODEL;
  }
  if (*target->family && !strcmp(target->family, session->family)) return AT_SAME_FAMILY;
  return target->model ? AT_OTHER_DEVICE : AT_PORTABLE;
}

static inline bool at_is_verified(const at_session* session, const at_target* target) {
  return target->verified && at_rank_of(session, target) == AT_SAME_DRIVER;
}

// Whether the target that serves, or else any, was exported for this device and driver.
static inline bool at_is_tuned_device(const at_session* session) {
  for (size_t i = 0; session->device.queue && i < session->bundle->target_count; ++i) {
    const at_target* target = session->target ? session->target : &session->bundle->targets[i];
    if (at_rank_of(session, target) == AT_SAME_DRIVER) return true;
  }
  return false;
}

// Opens a device that the bundle was made for, or else the first GPU, or else the first device.
static inline bool at_open_best_match(at_session* session) {
  at_device* device = &session->device;
  cl_device_id devices[AT_MAX_DEVICES], best = NULL;
  int best_score = -1;
  for (size_t i = 0, count = at_list_devices(&device->cl, devices); i < count; ++i) {
    const cl_ulong kind = at_type_of(&device->cl, devices[i]) & (CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_GPU);
    int score = kind == CL_DEVICE_TYPE_GPU;
    for (size_t j = 0; j < session->bundle->target_count; ++j)
      score |= 2 * at_is_model(&device->cl, devices[i], &session->bundle->targets[j]);
    if (score > best_score) best = devices[i], best_score = score;
  }
  return best ? at_open(device, best, 0) : at_fail(device, AT_REFUSED, "there is no OpenCL device");
}

static inline bool at_adopt_queue(at_device* device, cl_command_queue queue) {
  cl_context context = NULL;
  cl_ulong properties = 0;
  if (!AT_CALL(device, AT_REFUSED, GetCommandQueueInfo, queue, CL_QUEUE_CONTEXT, sizeof context, &context,
               NULL) ||
      !AT_CALL(device, AT_REFUSED, GetCommandQueueInfo, queue, CL_QUEUE_DEVICE, sizeof device->id,
               &device->id, NULL)) {
    return false;
  }
  device->cl.GetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL);
  if (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) {
    return at_fail(device, AT_REFUSED, "the queue runs out of order; use an in-order queue");
  }
  device->cl.RetainContext(device->context = context);
  device->cl.RetainCommandQueue(device->queue = queue);
  return true;
}

static inline bool at_open_session(at_session* session, const at_bundle* bundle, cl_command_queue queue) {
  at_device* device = &session->device;
  session->bundle = bundle;
  if (!at_find_opencl(device) || !(queue ? at_adopt_queue(device, queue) : at_open_best_match(session)))
    return false;
  char version[AT_MAX_TEXT / 2] = "", driver[AT_MAX_TEXT] = "";
  device->cl.GetDeviceInfo(device->id, CL_DEVICE_NAME, sizeof session->name - 1, session->name, NULL);
  device->cl.GetDeviceInfo(device->id, CL_DEVICE_VERSION, sizeof version - 1, version, NULL);
  device->cl.GetDeviceInfo(device->id, CL_DRIVER_VERSION, sizeof driver - 1, driver, NULL);
  snprintf(session->driver, sizeof session->driver, "%s, driver %s", version, driver);
  session->family = at_family_of(&device->cl, device->id, bundle);
  return true;
}

static inline void at_free_scratch(at_session* session) {
  for (at_scratch* scratch; (scratch = session->scratch); free(scratch)) {
    session->scratch = scratch->next;
    at_release(&session->device, &scratch->memory);
  }
}

static inline void at_close_session(at_session* session) {
  at_free_scratch(session);
  at_close(&session->device);
}

// The members of the public NAME_status.
#define AT_STATUS(session)                                                                   \
  {(session)->name, (session)->driver, (session)->target ? (session)->target->name : "none", \
   (session)->target ? (session)->verdict : "none", (session)->loss ? (session)->warning : NULL}

#endif
