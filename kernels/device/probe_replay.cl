// One link of a chain, whose result depends on every launch running once and in order.

kernel void probe_replay(global uint* values, const uint link) {
  const uint item = get_global_id(0);
  values[item] = link ? values[item] * 3 + link : item;
}
