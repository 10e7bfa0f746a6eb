#include <warptape/session.hpp>

#include "runtime/core.hpp"

namespace warptape {

struct Group::State {
  GroupId id;
  int rank = 0;
  std::atomic<u64> collectives = 0;
};

namespace {

std::atomic<u32> next_group = 1;
std::atomic<u64> next_entry = 1;

std::vector<capture::Tensor> noted(const std::vector<Tensor>& tensors) {
  std::vector<capture::Tensor> notes;
  notes.reserve(tensors.size());
  for (const Tensor& tensor : tensors) notes.push_back({tensor.sizes, runtime::clipped(tensor.dtype)});
  return notes;
}

void change_state(const std::shared_ptr<runtime::Core>& core, u64 id, capture::State state) noexcept {
  if (!core) return;
  core->note(
      [&](runtime::Journal& journal) { journal.note(&capture::Notes::state_changes, {id, state, platform::now()}); });
}

}  // namespace

GroupId Group::id() const noexcept { return state_ ? state_->id : GroupId{}; }

Group Session::group(std::string_view name, const std::vector<int>& ranks, int rank) const noexcept {
  Group group;
  runtime::Breaker().guard([&] {
    group.state_ = std::make_shared<Group::State>();
    group.state_->id = {next_group++};
    group.state_->rank = rank;
    if (!core_) return;
    core_->note([&](runtime::Journal& journal) {
      journal.note(&capture::Notes::groups, {group.id().number, runtime::clipped(name), ranks, rank});
    });
  });
  return group;
}

Collective Session::collective(std::string_view name, const Group& group, const std::vector<Tensor>& inputs,
                               const std::vector<Tensor>& outputs, Stream stream) const noexcept {
  Collective op;
  // The count goes on while nothing is recorded, so that the ranks still agree.
  if (group.state_) op.sequence_ = ++group.state_->collectives;
  if (!core_ || !core_->would_record(stream)) return op;
  core_->note([&](runtime::Journal& journal) {
    op.name_ = runtime::clipped(name);
    op.id_ = next_entry++;
    op.rank_ = group.state_ ? group.state_->rank : core_->rank();
    op.stream_ = stream;
    journal.note(&capture::Notes::flight_entries,
                 {op.id_, op.name_, group.id().number, op.sequence_, noted(inputs), noted(outputs), platform::now()});
    op.core_ = core_;
  });
  return op;
}

Probe Collective::probe(std::string_view kernel_name) const noexcept {
  const std::shared_ptr<runtime::Core> core = core_.lock();
  if (!core) return {};
  return core->probe(
      {kernel_name.empty() ? std::string_view(name_) : kernel_name, capture::LaunchKind::single, stream_, rank_, id_});
}

void Collective::mark_started() const noexcept { change_state(core_.lock(), id_, capture::State::started); }

void Collective::mark_completed() const noexcept { change_state(core_.lock(), id_, capture::State::completed); }

}  // namespace warptape
