// The constants of the estimates by which strip, strip_gradient and direct rank their tiles. They
// are fitted to timings on an H200, and `benchmarks/refit.py --device cuda` fits them again.
#pragma once

#include "core/cost_table.hpp"

namespace transom::cuda {

struct Costs : core::CostTable {
  // Rates per microsecond. All but the first are those of one multiprocessor.
  Constant block_rate = add("block_rate", 830);  // However small the blocks are.
  Constant memory_byte_rate = add("memory_byte_rate", 31800);
  Constant l1_line_rate = add("l1_line_rate", 1980);
  Constant l2_sector_rate = add("l2_sector_rate", 1420);

  // strip and strip_gradient: a thread's instructions, and their rate.
  Constant strip_setup = add("strip_setup", 34);
  Constant strip_per_move = add("strip_per_move", 3.3);
  Constant strip_per_fold = add("strip_per_fold", 2);
  Constant strip_per_row = add("strip_per_row", 6.7);
  Constant strip_per_result = add("strip_per_result", 9.4);
  Constant strip_instruction_rate = add("strip_instruction_rate", 250000);

  // A thread's registers.
  Constant strip_registers = add("strip_registers", 24);
  Constant strip_registers_per_word = add("strip_registers_per_word", 0.5);
  Constant strip_registers_per_result = add("strip_registers_per_result", 1);

  // Shares that are added to the time of memory. The first two are for int64 indices, on an H100.
  Constant strip_cut_lines = add("strip_cut_lines", 0.06);
  Constant strip_wide_stores = add("strip_wide_stores", 0.025);
  Constant strip_per_row_written = add("strip_per_row_written", 0.0062);

  // The traffic of the caches.
  Constant strip_l1_per_line = add("strip_l1_per_line", 0.84);
  Constant strip_l1_per_move = add("strip_l1_per_move", 1.9);
  Constant strip_l2_per_loaded_sector = add("strip_l2_per_loaded_sector", 0.77);
  Constant strip_l2_per_stored_sector = add("strip_l2_per_stored_sector", 0.82);
  Constant strip_extra_sectors_per_store = add("strip_extra_sectors_per_store", 0.03);

  // Microseconds: that a thread lives, and that each instruction of the last threads adds.
  Constant strip_life = add("strip_life", 0.77);
  Constant strip_tail = add("strip_tail", 0.0021);

  // direct: a thread's instructions, and their rate in warps.
  Constant direct_setup = add("direct_setup", 100);
  Constant direct_per_place = add("direct_per_place", 25);
  Constant direct_per_prefetch = add("direct_per_prefetch", 4.1);
  Constant direct_per_turn = add("direct_per_turn", 25);
  Constant direct_per_line = add("direct_per_line", 7.7);
  Constant direct_per_load = add("direct_per_load", 3);
  Constant direct_per_lane = add("direct_per_lane", 2.8);
  Constant direct_per_row = add("direct_per_row", 10);
  Constant direct_per_row_tap = add("direct_per_row_tap", 1.5);
  Constant direct_per_store = add("direct_per_store", 10);
  Constant direct_per_weight = add("direct_per_weight", 37);
  // A factor on that, for weights that are antialiased or transposed.
  Constant direct_costly_weight = add("direct_costly_weight", 3);
  Constant direct_instruction_rate = add("direct_instruction_rate", 7900);

  // Microseconds that a block lives, and the share of a life that the last blocks add.
  Constant direct_life = add("direct_life", 0.79);
  Constant direct_life_per_weight = add("direct_life_per_weight", 0.062);
  Constant direct_life_per_batch = add("direct_life_per_batch", 0.52);
  // A factor on that, for a batch that was prefetched.
  Constant direct_prefetched_batch = add("direct_prefetched_batch", 0.28);
  Constant direct_life_per_instruction = add("direct_life_per_instruction", 0.0017);
  Constant direct_tail = add("direct_tail", 0.56);

  // A thread's registers.
  Constant direct_registers = add("direct_registers", 21);
  Constant direct_registers_per_word = add("direct_registers_per_word", 1);

  // The traffic of the caches.
  Constant direct_l1_per_load = add("direct_l1_per_load", 0.94);
  Constant direct_l1_per_store = add("direct_l1_per_store", 0.94);
  Constant direct_l1_per_partial_store = add("direct_l1_per_partial_store", 1.3);
  Constant direct_l2_per_byte = add("direct_l2_per_byte", 0.53);

  // Sectors of memory that are wasted where tiles cut a row.
  Constant direct_waste = add("direct_waste", 0.2);
  Constant direct_waste_if_partial = add("direct_waste_if_partial", 3);
};

inline Costs& costs() {
  static auto* const table = new Costs;
  return *table;
}

}  // namespace transom::cuda
