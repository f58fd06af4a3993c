// One link of a chain, whose result depends on every launch running once and in order. `rounds` sets its
// length.

kernel void probe_replay(global uint* values, const uint link, const uint rounds) {
  const uint item = get_global_id(0);
  uint value = link ? values[item] : item;
  for (uint round = 0; round < rounds; ++round) value = (value ^ value >> 7) * 3 + link;
  values[item] = value;
}
