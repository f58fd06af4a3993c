// Tunes the target that serves, among the candidates of its steps.
//
// Each candidate meets its step's best so far in a duel: both are checked, and then timed in turns, so that a
// phone which heats up favours neither. Each result is stored at once, and decides alone what is tried next.

#ifndef AT_TUNING_H
#define AT_TUNING_H

#include "choosing.h"
#include "stopwatch.h"

enum { AT_TURNS = 5, AT_SAMPLE_NANOSECONDS = 2000000, AT_MAX_REPEATS = 200 };
// A challenger has to take less than this share of the time, so that noise seldom unseats a winner.
#define AT_MARGIN 0.97

// The next candidate to time, or their count if none is left. Other work-groups for the best kernels come
// first, since they need no build. Other kernels are tried only with their own.
static inline size_t at_next_candidate(const at_step* step, const at_record* record) {
  const uint64_t done = record->timed | record->failed;
  const size_t count = step->candidate_count, kernels = step->candidates[record->best].kernels;
  size_t next = count;
  for (size_t i = count; i--;) {
    if (!(done & at_bit(i)) && step->candidates[i].kernels == i) next = i;
  }
  for (size_t i = count; record->nanoseconds && i--;) {
    if (!(done & at_bit(i)) && step->candidates[i].kernels == kernels) next = i;
  }
  return next;
}

// The step with the most time for each candidate that it has had, or NULL. One that was never timed comes
// first.
static inline const at_step* at_next_step(const at_session* session) {
  const at_target* target = session->target;
  const at_step* next = NULL;
  double most = -1;
  for (const at_step* step = target->steps; step < target->steps + target->step_count; ++step) {
    if (!step->repeats || step->candidate_count == 1) continue;
    const at_record record = at_recall(session, step->key);
    if (at_next_candidate(step, &record) == step->candidate_count) continue;
    double tried = 0;
    for (size_t i = 0; i < step->candidate_count; ++i)
      tried += step->candidates[i].kernels == i && record.timed & at_bit(i);
    const double worth = tried ? (double)step->repeats * (double)record.nanoseconds / tried : 1e30;
    if (worth > most) most = worth, next = step;
  }
  return next;
}

// Times one sample of a layer, and lowers `least` to its nanoseconds for each call.
static inline bool at_time_layer(at_layer* layer, uint64_t* least) {
  const struct at_stage* stage = &layer->plan.stages[AT_EACH_CALL];
  const size_t wanted = (size_t)(1 + AT_SAMPLE_NANOSECONDS / *least),
               repeats = wanted < AT_MAX_REPEATS ? wanted : AT_MAX_REPEATS;
  uint64_t clock[2];
  if (!time_by_wall(&layer->session->device, (pass){1, &stage}, 1, repeats, clock)) return false;
  const uint64_t each = 1 + (clock[1] - clock[0]) / repeats;
  if (each < *least) *least = each;
  return true;
}

// Holds a duel, and adds its result to the record. It fails only if the best so far cannot run.
static inline bool at_duel(at_session* session, const at_step* step, size_t challenger, at_record* record) {
  at_layer bench = {0}, layers[2] = {{0}, {0}};
  uint64_t times[2] = {UINT64_MAX, UINT64_MAX};
  bool ok = at_create_bench(&bench, session, step->candidates->trial, &step->check) &&
            at_try_candidate(&layers[0], &bench, step, (size_t)record->best);
  const bool alone = challenger == record->best;
  bool contested = ok && !alone && at_try_candidate(&layers[1], &bench, step, challenger);
  if (ok) at_add_verdict(record, step, (size_t)record->best, AT_OK);
  if (ok && !alone) at_add_verdict(record, step, challenger, contested ? AT_OK : session->device.status);
  for (int turn = 0; ok && (alone || contested) && turn < AT_TURNS; ++turn) {
    ok = at_time_layer(&layers[0], &times[0]);
    // One that takes twice as long needs no more turns.
    contested = contested && at_time_layer(&layers[1], &times[1]) && (!turn || times[1] < 2 * times[0]);
  }
  const bool won = ok && contested && (double)times[1] < AT_MARGIN * (double)times[0];
  if (ok) record->timed |= at_bit(challenger);
  if (ok && times[0] != UINT64_MAX) record->nanoseconds = times[won];
  if (won) record->best = challenger;
  at_destroy_layer(&layers[1]), at_destroy_layer(&layers[0]), at_destroy_layer(&bench);
  return ok;
}

// Gives a step its next duel. An algorithm whose duel has crashed twice in a row gets no more.
static inline bool at_tune_step(at_session* session, const at_step* step) {
  at_device* device = &session->device;
  const at_candidate* serving = at_choose_candidate(session, session->target, step);
  at_end_attempt(session);
  at_record record = at_recall(session, step->key);
  if (!serving) return false;
  record.best = (uint64_t)(serving - step->candidates);
  const size_t challenger = at_next_candidate(step, &record);
  bool ok = true;
  if (challenger < step->candidate_count) {
    const char* algorithm = step->candidates[challenger].algorithm;
    const uint64_t key = at_hash(session->target->key, algorithm, strlen(algorithm));
    if (at_recall(session, key).attempts < AT_MAX_ATTEMPTS) {
      at_begin_attempt(session, key);
      ok = at_duel(session, step, challenger, &record);
      at_end_attempt(session);
    } else {
      record.timed |= at_bit(challenger);
    }
  }
  return (at_remember(session, step->key, record) ||
          at_fail(device, AT_REFUSED, "cannot write to the cache folder %s", device->binaries_folder)) &&
         ok;
}

// Holds duels until the time is up or none is left. The last may run past the time.
static inline bool at_tune(at_session* session, double seconds, int* finished) {
  at_device* device = &session->device;
  const uint64_t start = wall_clock();
  if (finished) *finished = false;
  if (!session->target)
    return at_fail(device, AT_REFUSED, "there is nothing to tune until a layer has been created");
  if (!device->binaries_folder)
    return at_fail(device, AT_REFUSED, "tuning needs a cache folder to keep its winners in");
  for (const at_step* step; (step = at_next_step(session));) {
    if (!(1e-9 * (double)(wall_clock() - start) < seconds)) return true;
    const int lock = at_lock_folder(session);
    const bool ok = at_tune_step(session, step);
    at_unlock_folder(lock);
    if (!ok) return false;
  }
  if (finished) *finished = true;
  return true;
}

#endif
