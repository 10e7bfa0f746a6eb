// The groups of a Megatron-style job, and the calls that each rank makes in a step.
#include <tuple>
#include <utility>

#include "job.hpp"

namespace warptape::simulator {
namespace {

constexpr int kTokens = 2048;
constexpr int kHidden = 4096;

class Programmer {
 public:
  explicit Programmer(const Case& spec) : spec_(spec), stage_size_(spec.tensor * spec.data) {
    job_.ranks.resize(spec.ranks());
    add_groups("default_pg", spec.ranks(), 1);
    add_groups("DATA_PARALLEL_GROUP", spec.data, spec.tensor);
    add_groups("TENSOR_MODEL_PARALLEL_GROUP", spec.tensor, 1);
    add_groups("PIPELINE_MODEL_PARALLEL_GROUP", spec.pipeline, stage_size_);
    for (int rank = 0; rank < stage_size_ && spec.pipeline > 1; ++rank)
      add_group("EMBEDDING_GROUP", {rank, rank + spec.ranks() - stage_size_});
    first_relay_group_ = static_cast<int>(job_.groups.size());
    for (size_t link = 0; spec.relay_in_groups && link < spec.relay.size(); ++link)
      add_group("undefined", {spec.relay[link], spec.relay[(link + 1) % spec.relay.size()]});
  }

  Job write() && {
    for (rank_ = 0; rank_ < spec_.ranks(); ++rank_) {
      stage_ = rank_ / stage_size_;
      one_forward_one_backward();
      finish_step();
      job_.ranks[rank_].step.front().synchronizes = true;
    }
    return std::move(job_);
  }

 private:
  enum LocalId { kWorld, kData, kTensor, kPipeline, kEmbedding };

  void add_group(const char* description, std::vector<int> ranks) {
    std::ranges::sort(ranks);
    std::string text;
    for (const int rank : ranks) {
      job_.ranks[rank].groups.push_back(static_cast<int>(job_.groups.size()));
      text += (text.empty() ? "[" : ", ") + std::to_string(rank);
    }
    job_.groups.push_back({description, ranks, text + "]"});
    job_.channels.push_back(ranks);
  }

  void add_groups(const char* description, int size, int stride) {
    for (int first = 0; first < spec_.ranks(); ++first) {
      if (first / stride % size != 0) continue;
      std::vector<int> ranks(size);
      for (int member = 0; member < size; ++member) ranks[member] = first + member * stride;
      add_group(description, ranks);
    }
  }

  int own(LocalId id) const { return job_.ranks[rank_].groups[id]; }
  void compute(int percent_of_layer) { compute_ += spec_.layer_us * kMicrosecond * percent_of_layer / 100; }

  void add(Call call) {
    call.compute = std::exchange(compute_, 0);
    call.synchronizes = std::exchange(synchronize_, false);
    job_.ranks[rank_].step.push_back(call);
  }

  void collective(Op op, Site site, int group, int rows, int columns, Dtype dtype) {
    if (job_.groups[group].ranks.size() > 1) add({op, site, group, group, rows, columns, dtype});
  }

  void transfer(Op op, Site site, int group, int peer, bool sends, bool receives) {
    const int other = job_.groups[group].ranks[peer];
    const bool outward = op == Op::batch ? rank_ < other : sends;
    const auto key = outward ? std::tuple(group, rank_, other) : std::tuple(group, other, rank_);
    const auto [link, added] = links_.emplace(key, static_cast<int>(job_.channels.size()));
    if (added) job_.channels.push_back({rank_, other});
    add({op, site, group, link->second, kTokens, kHidden, Dtype::bfloat16, peer, sends, receives});
  }

  void exchange(int stage, bool sends, bool receives) {
    if (stage < 0 || stage == spec_.pipeline) return;
    if (spec_.batched) return transfer(Op::batch, Site::pipeline, own(kPipeline), stage, sends, receives);
    // Activations go before gradients at both ends, or plain calls would block each other.
    for (const bool sending : {stage > stage_, stage < stage_})
      if (sending ? sends : receives)
        transfer(sending ? Op::send : Op::recv, Site::pipeline, own(kPipeline), stage, sending, !sending);
  }

  void layer(int percent) {
    const auto activations = [&](Op op, Site site, LocalId id, int rows) {
      collective(op, site, own(id), rows, kHidden, Dtype::bfloat16);
    };
    const int rows = spec_.sharded ? kTokens / spec_.tensor : kTokens;
    compute(percent * 2 / 5);
    activations(spec_.sharded ? Op::all_gather : Op::all_reduce, Site::attention, kTensor, rows);
    if (spec_.all_to_all && spec_.data > 1) {
      synchronize_ |= spec_.synchronizes_often;
      activations(Op::all_to_all, Site::experts, kData, kTokens);
    }
    compute(percent * 3 / 5);
    activations(spec_.sharded ? Op::reduce_scatter : Op::all_reduce, Site::mlp, kTensor, rows);
  }

  void forward() {
    synchronize_ |= spec_.synchronizes_often;
    if (spec_.broadcast && stage_ == 0) collective(Op::broadcast, Site::input, own(kTensor), kTokens, 0, Dtype::int64);
    for (int index = 0; index < spec_.layers; ++index) layer(100);
    if (stage_ == spec_.pipeline - 1) compute(40);  // The loss makes the last stage the slowest of a healthy job.
  }

  void backward() {
    for (int index = 0; index < spec_.layers; ++index) layer(200);
  }

  void one_forward_one_backward() {
    const int warmup = std::min(spec_.pipeline - stage_ - 1, spec_.microbatches);
    const int steady = spec_.microbatches - warmup;
    for (int index = 0; index < warmup; ++index) {
      exchange(stage_ - 1, false, true);
      forward();
      exchange(stage_ + 1, true, false);
    }
    if (steady > 0) exchange(stage_ - 1, false, true);
    for (int index = 0; index < steady; ++index) {
      forward();
      exchange(stage_ + 1, true, true);
      backward();
      exchange(stage_ - 1, true, index + 1 < steady);
    }
    for (int index = 0; index < warmup; ++index) {
      exchange(stage_ + 1, false, true);
      backward();
      exchange(stage_ - 1, true, false);
    }
  }

  void relay() {
    const int size = static_cast<int>(spec_.relay.size());
    const int place = static_cast<int>(std::ranges::find(spec_.relay, rank_) - spec_.relay.begin());
    if (place == size) return;
    for (const bool sends : {place == 0, place != 0}) {
      const int link = sends ? place : (place + size - 1) % size;
      const int peer = spec_.relay[sends ? (place + 1) % size : link];
      if (spec_.relay_in_groups)
        collective(Op::all_reduce, Site::relay, first_relay_group_ + link, kHidden, 0, Dtype::float32);
      else
        transfer(sends ? Op::send : Op::recv, Site::relay, own(kWorld), peer, sends, !sends);
    }
  }

  void finish_step() {
    for (int bucket = 0; bucket < spec_.buckets; ++bucket) {
      compute(20);
      collective(spec_.sharded ? Op::reduce_scatter : Op::all_reduce, Site::gradients, own(kData),
                 (1 << 20) + kHidden * (bucket + stage_), 0, Dtype::float32);
    }
    if (spec_.tied_embedding && spec_.pipeline > 1 && (stage_ == 0 || stage_ == spec_.pipeline - 1))
      collective(Op::all_reduce, Site::embedding, own(kEmbedding), 6400, kHidden, Dtype::float32);
    compute(30);
    if (spec_.sharded) collective(Op::all_gather, Site::gradients, own(kData), 1 << 20, 0, Dtype::bfloat16);
    relay();
    if (spec_.broadcast) collective(Op::broadcast, Site::metrics, own(kWorld), 3, 0, Dtype::int64);
    if (spec_.gather) collective(Op::gather, Site::metrics, own(kWorld), 16, 0, Dtype::float32);
    collective(Op::all_reduce, Site::loss, own(kWorld), 1, 0, Dtype::float32);
  }

  const Case& spec_;
  int stage_size_;
  Job job_;
  std::map<std::tuple<int, int, int>, int> links_;
  int first_relay_group_ = 0;
  int rank_ = 0;
  int stage_ = 0;
  Time compute_ = 0;
  bool synchronize_ = false;
};

}  // namespace

Job write_program(const Case& spec) { return Programmer(spec).write(); }

}  // namespace warptape::simulator
