// Chooses what serves on a session's device: the best target that works there, and for each of its steps the
// best candidate that passes its check.

#ifndef AT_CHOOSING_H
#define AT_CHOOSING_H

#include "check.h"

// For this long after its check was cut short, a target is tried only if no other one works.
enum { AT_SUSPECT_SECONDS = 24 * 60 * 60 };

enum { AT_LOST_NOTHING, AT_LOST_A_CANDIDATE, AT_LOST_A_TARGET };

// Keeps the device's last failure as the session's warning, unless there is one of as great a loss already.
static inline void at_warn(at_session* session, int loss, const at_target* target, const char* what,
                           const char* step) {
  if (loss <= session->loss) return;
  session->loss = loss;
  snprintf(session->warning, sizeof session->warning,
           "on %.100s (%.150s), %.50s%s%.100s of the Plan for %.100s was passed over: %.400s", session->name,
           session->driver, what, *step ? " for " : "", step, target->name, session->device.reason);
}

// Adds a check's verdict to a step's record. Unless the launch was refused, other work-groups would fail too.
static inline void at_add_verdict(at_record* record, const at_step* step, size_t candidate,
                                  at_status status) {
  if (status == AT_OK) record->passed |= at_bit(candidate);
  for (size_t i = 0; status != AT_OK && status != AT_INTERRUPTED && i < step->candidate_count; ++i) {
    const bool alike = step->candidates[i].kernels == step->candidates[candidate].kernels;
    if (i == candidate || (alike && status != AT_INVALID && !(record->passed & at_bit(i))))
      record->failed |= at_bit(i);
  }
}

// The candidate that serves a step, or NULL. It is tuning's winner or else the first, among those that pass.
static inline const at_candidate* at_choose_candidate(at_session* session, const at_target* target,
                                                      const at_step* step) {
  if (!step->check.expected.size) return step->candidates;
  at_device* device = &session->device;
  at_record record = at_recall(session, step->key);
  at_fail(device, AT_REFUSED, "it failed an earlier check");
  for (size_t turn = 0; turn <= step->candidate_count; ++turn) {
    const size_t i = turn ? turn - 1 : (size_t)record.best;
    const bool trusted = record.passed & at_bit(i) || (!i && at_is_verified(session, target));
    if (!trusted && !(record.failed & at_bit(i))) {
      at_begin_attempt(session, target->key);
      at_layer bench = {0}, layer = {0};
      const bool ok = at_create_bench(&bench, session, step->candidates->trial, &step->check) &&
                      at_try_candidate(&layer, &bench, step, i);
      at_destroy_layer(&layer), at_destroy_layer(&bench);
      at_add_verdict(&record, step, i, ok ? AT_OK : device->status);
      at_remember(session, step->key, record);
      // Earlier attempts did not crash here, so they were only killed.
      if (device->status != AT_INTERRUPTED) at_count_attempts(session, 1);
    }
    if ((trusted || record.passed & at_bit(i)) && !(record.failed & at_bit(i))) return &step->candidates[i];
    at_warn(session, AT_LOST_A_CANDIDATE, target, step->candidates[i].algorithm, step->name);
  }
  at_warn(session, AT_LOST_A_TARGET, target, "every kernel", step->name);
  return NULL;
}

// Loads a target into `what`, or fails and leaves nothing in it.
typedef bool (*at_loader)(at_session* session, const at_target* target, void* what);

static inline bool at_try_target(at_session* session, const at_target* target, bool last_resort,
                                 at_loader load, void* what) {
  const at_record record = at_recall(session, target->key);
  const bool open_case = record.attempts && record.attempts < AT_MAX_ATTEMPTS;
  const bool long_ago = (uint64_t)time(NULL) - record.started > AT_SUSPECT_SECONDS;
  if (last_resort && !open_case) return false;
  const bool ok = last_resort || !record.attempts || (open_case && long_ago)
                      ? load(session, target, what)
                      : at_fail(&session->device, AT_CRASHED, "its check has crashed, or was cut short");
  if (ok) {
    session->target = target;
    session->verdict = session->attempt                  ? "passed"
                       : at_is_verified(session, target) ? "verified"
                                                         : "remembered";
  } else {
    at_warn(session, AT_LOST_A_TARGET, target, "the whole", "");
  }
  at_end_attempt(session);
  return ok;
}

// Goes through the targets by their rank until one loads, and then once more through those under suspicion.
static inline bool at_choose_target(at_session* session, at_loader load, void* what) {
  const at_bundle* bundle = session->bundle;
  const int lock = at_lock_folder(session);
  bool ok = false;
  session->loss = AT_LOST_NOTHING, session->target = NULL;
  for (unsigned turn = 0; !ok && turn < 2 * AT_RANKS; ++turn) {
    for (const at_target* target = bundle->targets; !ok && target < bundle->targets + bundle->target_count;
         ++target) {
      if (at_rank_of(session, target) == turn % AT_RANKS)
        ok = at_try_target(session, target, turn >= AT_RANKS, load, what);
    }
  }
  at_unlock_folder(lock);
  return ok ||
         at_fail(&session->device, AT_REFUSED, "no Plan of this bundle works here; %.980s", session->warning);
}

// For a bundle of layers: `what` is a layer, and the number of its step.
typedef struct {
  at_layer* layer;
  size_t step;
} at_wanted_layer;

static inline bool at_load_layer(at_session* session, const at_target* target, void* what) {
  const at_wanted_layer* wanted = what;
  const at_candidate* chosen = at_choose_candidate(session, target, &target->steps[wanted->step]);
  if (chosen && at_create_layer(wanted->layer, session, chosen->plan, target)) return true;
  at_destroy_layer(wanted->layer);
  return false;
}

#endif
