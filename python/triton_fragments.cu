// The code that warptape.triton splices into a kernel's PTX. Each kernel here is one fragment, and is never launched.
// A channel's state passes from one fragment to the next in the registers whose names begin with %wt_, and the words
// in capitals are replaced by operands. warptape/triton/ptx.py does both.
#include <warptape/device.hpp>

extern "C" {
__constant__ warptape::Probe warptape_probe;
}

// NOLINTBEGIN(misc-const-correctness): the assembly writes the words that it reads.
#define WARPTAPE_READ(operand)                             \
  [] {                                                     \
    warptape::u32 word = 0;                                \
    asm volatile("mov.b32 %0, " operand ";" : "=r"(word)); \
    return word;                                           \
  }()
#define WARPTAPE_WRITE(name, word) asm volatile("mov.b32 " name ", %0;" ::"r"(word))

namespace warptape::detail {
namespace {

__device__ __forceinline__ Tape read_tape() {
  Tape tape{};
  tape.pool = warptape_probe.launch.gpu_pool;
  tape.scratch_bias = warptape_probe.launch.scratch_bias;
  tape.ring_low = WARPTAPE_READ("%%wt_ring_low");
  tape.ring_high = WARPTAPE_READ("%%wt_ring_high");
  tape.mask = WARPTAPE_READ("%%wt_mask");
  tape.cursor = WARPTAPE_READ("%%wt_cursor");
  tape.continuations = WARPTAPE_READ("%%wt_continuations");
  tape.set_totals_key(WARPTAPE_READ("%%wt_totals_key"));
  tape.live = tape.has_ring();
  return tape;
}

__device__ __forceinline__ void write_cursor(const Tape& tape) {
  WARPTAPE_WRITE("%%wt_cursor", tape.cursor);
  WARPTAPE_WRITE("%%wt_continuations", tape.continuations);
}

// In a warp-specialized kernel, the default partition has the first warps.
template <Mode kMode>
__device__ __forceinline__ void open_channel() {
  const u32 role = platform::warp_index() < WARPTAPE_READ("WT_FIRST_WORKER") ? WARPTAPE_READ("WT_ROLE")
                                                                             : WARPTAPE_READ("WT_WORKER_ROLE");
  const Tape tape = open_tape<kMode>(warptape_probe.launch, per_warp(), {role != 0 ? site_word(role, Kind::mark) : 0});
  WARPTAPE_WRITE("%%wt_ring_low", tape.ring_low);
  WARPTAPE_WRITE("%%wt_ring_high", tape.ring_high);
  WARPTAPE_WRITE("%%wt_mask", tape.mask);
  WARPTAPE_WRITE("%%wt_totals_key", tape.totals_key());
  write_cursor(tape);
  platform::sync_warp();
}

}  // namespace

extern "C" __global__ void warptape_open() { open_channel<Mode::keep_newest>(); }

extern "C" __global__ void warptape_open_totals() { open_channel<Mode::totals>(); }

extern "C" __global__ void warptape_close() {
  Tape tape = read_tape();
  close_tape<Mode::keep_newest>(tape);
}

extern "C" __global__ void warptape_begin() {
  Tape tape = read_tape();
  tape.append(
      unstamped(platform::now(), site_word(WARPTAPE_READ("WT_SITE"), Kind::scope_begin), WARPTAPE_READ("WT_STEP")));
  write_cursor(tape);
}

extern "C" __global__ void warptape_end() {
  Tape tape = read_tape();
  tape.append(unstamped(platform::now(), tape.cursor, 0));
  write_cursor(tape);
}

extern "C" __global__ void warptape_mark() {
  Tape tape = read_tape();
  tape.append(tape.stamped(platform::now(), site_word(WARPTAPE_READ("WT_SITE"), Kind::mark), WARPTAPE_READ("WT_STEP")));
  write_cursor(tape);
}

extern "C" __global__ void warptape_total() {
  Tape tape = read_tape();
  SiteTotal total{WARPTAPE_READ("WT_COUNT"), WARPTAPE_READ("WT_TICKS"), 0, 0, WARPTAPE_READ("WT_SITE")};
  if (total.count != 0) write_total(tape, total);
  write_cursor(tape);
}

// These two are only for a lane whose %wt_totals_key is not zero.
extern "C" __global__ void warptape_running_total() {
  const RunningTotals::Sums sums{WARPTAPE_READ("WT_COUNT"), WARPTAPE_READ("WT_TICKS"), 0, 0};
  if (sums.count != 0) add_running_total(read_tape(), WARPTAPE_READ("WT_SITE"), sums);
}

extern "C" __global__ void warptape_check_for_wrap() { check_for_wrap(read_tape()); }

}  // namespace warptape::detail
// NOLINTEND(misc-const-correctness)
