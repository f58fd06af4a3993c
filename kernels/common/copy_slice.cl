// Copies between a slice of a tensor's channels and a tensor of its own, for kernels that take no slices.
// The slice is a row of `run` elements in every `pitch`. A work-item copies a UNIT of UNIT_ELEMENTS elements.
//
// START        the field of `slice_starts` that has the slice's first element: see slices.h
// INTO_SLICE   the direction

kernel void copy_slice(global const UNIT* from, global UNIT* to, const int4 slice_starts, const uint units,
                       const uint run, const uint pitch) {
  const uint unit = get_global_id(0), element = unit * UNIT_ELEMENTS;
  if (unit >= units) return;
  const uint in_tensor = (slice_starts.START + element / run * pitch + element % run) / UNIT_ELEMENTS;
  to[INTO_SLICE ? in_tensor : unit] = from[INTO_SLICE ? unit : in_tensor];
}
