#include "collectors/activity/cupti_handover.hpp"

#include <algorithm>
#include <chrono>

#include "os/error_latch.hpp"
#include "os/wall_time.hpp"

namespace warptape::collectors {
namespace {

using Request = CuptiCall::Request;

/// Imitates CUPTI's default clock, which cannot be restored once another clock has been registered.
uint64_t cupti_default_clock() { return static_cast<uint64_t>(runtime::wall_time()); }

}  // namespace

CuptiHandover& CuptiHandover::instance() {
  static auto& handover = *new CuptiHandover;
  return handover;
}

void CuptiHandover::add_tracer(CuptiTracer& tracer) {
  Lock lock(mutex_, std::defer_lock);
  if (!acquire(lock)) return tracer.start_paused();
  tracer_ = &tracer;
  resume_tracer_if_free();
  if (!is_tracing_ && !has_retired_) tracer.start_paused();
}

void CuptiHandover::flush_tracer(bool is_forced) {
  const Lock lock(mutex_);
  if (is_tracing_) return tracer_.load()->flush(is_forced);
  if (!is_forced) resume_tracer_if_free();
}

int CuptiHandover::serve(CuptiCall call) {
  if (call.request == Request::set_buffer_callbacks || call.request == Request::set_clock) {
    const bool is_buffers = call.request == Request::set_buffer_callbacks;
    if (call.arguments[0] == 0 || (is_buffers && call.arguments[1] == 0)) return call.forward();
    if (is_buffers) {
      lend_ = reinterpret_cast<CUpti_BuffersCallbackRequestFunc>(call.arguments[0]);
      take_ = reinterpret_cast<CUpti_BuffersCallbackCompleteFunc>(call.arguments[1]);
      call.arguments = {reinterpret_cast<uintptr_t>(&lend_buffer), reinterpret_cast<uintptr_t>(&take_buffer)};
    }
  }

  Lock lock(mutex_, std::defer_lock);
  if (!acquire(lock)) return call.forward();
  if (is_tracing_ && answer_while_tracing(call)) return CUPTI_SUCCESS;
  pause_tracer();
  ++calls_running_;
  lock.unlock();
  const int result = call.forward();
  if (!acquire(lock)) return result;
  --calls_running_;
  if (result == CUPTI_SUCCESS && !runtime::ErrorLatch().guard([&] { note(call); })) has_retired_ = true;
  // PyTorch unsubscribes from inside a CUPTI callback, just before it finalizes.
  if (call.request != Request::unsubscribe) resume_tracer_if_free();
  return result;
}

// The profiler must not wait forever for one of our flushes that hangs. A forked child may have inherited a locked
// mutex.
bool CuptiHandover::acquire(Lock& lock) {
  if (has_retired_ || getpid() != process_) return false;
  constexpr std::chrono::seconds kTimeout{10};
  if (lock.try_lock_until(std::chrono::system_clock::now() + kTimeout)) return true;
  if (!has_retired_.exchange(true))
    runtime::warn("CUPTI does not answer, so it is left to the job's profiler, and later kernels are left out");
  is_tracing_ = false;
  return false;
}

// The profiler has nothing enabled now. So these calls need not pause the tracer, and must not change its settings.
bool CuptiHandover::answer_while_tracing(const CuptiCall& call) {
  switch (call.request) {
    case Request::set_buffer_callbacks:
    case Request::set_clock: note(call); return true;
    case Request::read_clock: {
      if (call.arguments[0] == 0) return false;
      const auto clock =
          set_clock_ ? reinterpret_cast<CUpti_TimestampCallbackFunc>(set_clock_->arguments[0]) : cupti_default_clock;
      *reinterpret_cast<uint64_t*>(call.arguments[0]) = clock();
      return true;
    }
    case Request::enable_driver_function:
    case Request::enable_runtime_function: return static_cast<uint8_t>(call.arguments[1]) == 0;
    case Request::disable_kind:
    case Request::disable_kind_in_context:
    case Request::flush: return true;
    default: return false;
  }
}

void CuptiHandover::note(const CuptiCall& call) {
  const auto kind = [&](size_t argument) { return static_cast<uint32_t>(call.arguments.at(argument)); };
  const bool enables_function = static_cast<uint8_t>(call.arguments[1]) != 0;
  switch (call.request) {
    case Request::subscribe_v2: uses_v2_ = true; [[fallthrough]];
    case Request::subscribe: ++subscriptions_; break;
    case Request::unsubscribe:
      subscriptions_ = std::max(subscriptions_ - 1, 0);
      uses_v2_ = uses_v2_ && subscriptions_ != 0;
      break;
    // Attaching CUPTI again is known to crash programs that use graphs.
    case Request::finalize: has_retired_ = true; break;
    case Request::set_buffer_callbacks: set_buffer_callbacks_ = call; break;
    case Request::set_clock: set_clock_ = call; break;
    case Request::enable_kind: kinds_.emplace(0, kind(0)); break;
    case Request::enable_kind_in_context: kinds_.emplace(call.arguments[0], kind(1)); break;
    case Request::enable_driver_function:
      if (enables_function) kinds_.emplace(0, CUPTI_ACTIVITY_KIND_DRIVER);
      break;
    case Request::enable_runtime_function:
      if (enables_function) kinds_.emplace(0, CUPTI_ACTIVITY_KIND_RUNTIME);
      break;
    case Request::disable_kind: awaits_flush_ |= kinds_.erase({0, kind(0)}) != 0; break;
    case Request::disable_kind_in_context: awaits_flush_ |= kinds_.erase({call.arguments[0], kind(1)}) != 0; break;
    case Request::flush: awaits_flush_ = false; break;
    case Request::read_clock:
    case Request::configure: break;
  }
  is_profiling_ = !kinds_.empty();
}

void CuptiHandover::pause_tracer() {
  if (!is_tracing_) return;
  tracer_.load()->pause(cupti_default_clock);
  is_tracing_ = false;
  for (const std::optional<CuptiCall>& call : {set_clock_, set_buffer_callbacks_}) {
    if (call && call->forward() != CUPTI_SUCCESS) runtime::warn("CUPTI refuses a callback of the job's profiler");
  }
}

void CuptiHandover::resume_tracer_if_free() {
  if (is_tracing_ || has_retired_ || tracer_ == nullptr) return;
  if (calls_running_ != 0 || uses_v2_ || !kinds_.empty() || awaits_flush_ || buffers_lent_ != 0) return;
  is_tracing_ = true;
  if (tracer_.load()->resume(subscriptions_ != 0)) return;
  pause_tracer();
  has_retired_ = true;
}

void CuptiHandover::lend_buffer(uint8_t** buffer, size_t* size, size_t* max_records) {
  CuptiHandover& self = instance();
  *buffer = nullptr;
  *size = *max_records = 0;
  if (const auto lend = self.lend_.load(); lend != nullptr && !self.is_tracing_) {
    ++self.buffers_lent_;
    lend(buffer, size, max_records);
    if (*buffer == nullptr) --self.buffers_lent_;
  } else if (CuptiTracer* const tracer = self.tracer_) {
    const std::span<uint8_t> lent = tracer->lend_buffer();
    *buffer = lent.data();
    *size = lent.size();
  }
}

void CuptiHandover::take_buffer(CUcontext context, uint32_t stream, uint8_t* buffer, size_t size, size_t used) {
  CuptiHandover& self = instance();
  if (CuptiTracer* const tracer = self.tracer_; tracer != nullptr && tracer->take_buffer(buffer, used)) return;
  const auto take = self.take_.load();
  if (take == nullptr || (buffer == nullptr && self.is_tracing_)) return;
  take(context, stream, buffer, size, used);
  if (buffer != nullptr) --self.buffers_lent_;
}

}  // namespace warptape::collectors

extern "C" __attribute__((visibility("default"))) int warptape_serve_cupti_call(
    const warptape::collectors::CuptiCall* call) {
  return warptape::collectors::CuptiHandover::instance().serve(*call);
}

/// Lets the other collectors keep their own kernels out of the job's profile.
extern "C" __attribute__((visibility("default"))) bool warptape_job_is_profiling() {
  return warptape::collectors::CuptiHandover::instance().is_profiling();
}
