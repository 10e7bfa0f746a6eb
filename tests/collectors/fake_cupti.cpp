// CUPTI's functions, which the collector finds in the test program itself.
#include "collectors/fake_cupti.hpp"

#include <utility>

namespace warptape::test {

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name): they are CUPTI's.
extern "C" {

CUptiResult cuptiGetVersion(u32* version) {
  *version = fake_cupti().version;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* subscriber, CUpti_CallbackFunc /*callback*/, void* /*data*/) {
  if (std::exchange(fake_cupti().is_taken, true)) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  *subscriber = reinterpret_cast<CUpti_SubscriberHandle>(&fake_cupti());
  return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle /*subscriber*/) {
  fake_cupti().is_taken = false;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiFinalize() { return CUPTI_SUCCESS; }

CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute /*attribute*/, size_t* /*size*/, void* /*value*/) {
  EXPECT_THAT(fake_cupti().kinds, testing::IsEmpty()) << "some attributes must not change while a kind is enabled";
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(uint64_t* time) {
  *time = fake_cupti().now();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, u32 id, const char** name) {
  if (domain != CUPTI_CB_DOMAIN_RUNTIME_API || id >= FakeCupti::kFunctions.size()) return CUPTI_ERROR_INVALID_PARAMETER;
  *name = FakeCupti::kFunctions.at(id);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSetThreadIdType(CUpti_ActivityThreadIdType type) {
  fake_cupti().thread_ids = type;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetThreadIdType(CUpti_ActivityThreadIdType* type) {
  *type = fake_cupti().thread_ids;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  FakeCupti& fake = fake_cupti();
  fake.kinds.insert(kind);
  if (kind != CUPTI_ACTIVITY_KIND_RUNTIME) return CUPTI_SUCCESS;
  fake.functions.insert(FakeCupti::kFunctions.begin() + 1, FakeCupti::kFunctions.end());
  fake.ignores_single_functions = false;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  FakeCupti& fake = fake_cupti();
  fake.kinds.erase(kind);
  if (kind != CUPTI_ACTIVITY_KIND_RUNTIME) return CUPTI_SUCCESS;
  fake.functions.clear();
  fake.ignores_single_functions = true;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnableRuntimeApi(CUpti_CallbackId id, uint8_t enable) {
  FakeCupti& fake = fake_cupti();
  if (enable == 0) fake.functions.erase(FakeCupti::kFunctions.at(id));
  if (enable != 0 && !fake.ignores_single_functions) fake.functions.insert(FakeCupti::kFunctions.at(id));
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc now) {
  fake_cupti().now = now;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  fake_cupti().request = request;
  fake_cupti().complete = complete;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext /*context*/, u32 /*stream*/, size_t* dropped) {
  *dropped = fake_cupti().dropped.exchange(0);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t used, CUpti_Activity** record) {
  uint8_t* const next = *record == nullptr ? buffer : reinterpret_cast<uint8_t*>(*record) + FakeCupti::kRecordBytes;
  *record = reinterpret_cast<CUpti_Activity*>(next);
  return next < buffer + used ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

// It holds its buffer as the real one does while a kernel runs.
CUptiResult cuptiActivityFlushAll(u32 flag) {
  FakeCupti& fake = fake_cupti();
  const std::lock_guard lock(fake.mutex);
  if (flag == CUPTI_ACTIVITY_FLAG_FLUSH_FORCED && fake.buffer != nullptr)
    fake.complete(nullptr, 0, std::exchange(fake.buffer, nullptr), fake.size, std::exchange(fake.used, 0));
  return CUPTI_SUCCESS;
}
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

}  // namespace warptape::test
