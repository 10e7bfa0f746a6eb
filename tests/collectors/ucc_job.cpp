// Two forked ranks of real UCC, which know nothing of Warptape. With an argument, rank 1 skips the last collective.
// record_jobs_test.cpp compiles it, since UCC is not there when the tests are built.
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucc/api/ucc.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <cstring>

#include "collectors/ucc/abi.hpp"

namespace {

namespace ours = warptape::collectors::ucc;
#define SAME_PLACE(Ours, mine, theirs, field) static_assert(offsetof(ours::Ours, mine) == offsetof(theirs, field))
SAME_PLACE(Arguments, source.whole.datatype, ucc_coll_args_t, src.info.datatype);
SAME_PLACE(Arguments, destination.by_rank.datatype, ucc_coll_args_t, dst.info_v.datatype);
SAME_PLACE(Arguments, flags, ucc_coll_args_t, flags);
SAME_PLACE(Arguments, root, ucc_coll_args_t, root);
SAME_PLACE(Arguments, callback, ucc_coll_args_t, cb);
SAME_PLACE(Arguments, set_stride, ucc_coll_args_t, active_set.stride);
SAME_PLACE(TeamParameters, rank, ucc_team_params_t, ep);
SAME_PLACE(TeamParameters, size, ucc_team_params_t, team_size);
SAME_PLACE(TeamParameters, out_of_band_rank, ucc_team_params_t, oob.oob_ep);
SAME_PLACE(TeamParameters, map.stride, ucc_team_params_t, ep_map.strided.stride);
SAME_PLACE(Trigger, request, ucc_ev_t, req);

struct Meeting {
  std::atomic<unsigned> arrivals;
  char parts[2][1 << 16];
};

Meeting* meeting = nullptr;
unsigned rank = 0;
ucc_context_h context = nullptr;
ucc_team_h team = nullptr;

void require(bool holds, int line = __builtin_LINE()) {
  if (holds) return;
  dprintf(2, "rank %u failed at line %d\n", rank, line);
  _exit(1);
}

void meet() {
  const unsigned both = (meeting->arrivals++ / 2 + 1) * 2;
  while (meeting->arrivals < both) {
    if (team != nullptr) ucc_context_progress(context);
    usleep(100);
  }
}

ucc_status_t exchange(void* own, void* all, size_t bytes, void* /*info*/, void** request) {
  require(bytes <= sizeof meeting->parts[0]);
  std::memcpy(meeting->parts[rank], own, bytes);
  meet();
  for (int each = 0; each < 2; ++each) std::memcpy(static_cast<char*>(all) + each * bytes, meeting->parts[each], bytes);
  meet();
  *request = meeting;
  return UCC_OK;
}

void join() {
  const auto done = [](void* /*request*/) { return UCC_OK; };
  const ucc_oob_coll_t out_of_band{exchange, done, done, nullptr, 2, rank};
  ucc_lib_config_h settings = nullptr;
  ucc_lib_h library = nullptr;
  const ucc_lib_params_t threads{.mask = UCC_LIB_PARAM_FIELD_THREAD_MODE, .thread_mode = UCC_THREAD_SINGLE};
  require(ucc_lib_config_read(nullptr, nullptr, &settings) == UCC_OK &&
          ucc_init(&threads, settings, &library) == UCC_OK);
  ucc_context_config_h context_settings = nullptr;
  const ucc_context_params_t shared{.mask = UCC_CONTEXT_PARAM_FIELD_OOB, .oob = out_of_band};
  require(ucc_context_config_read(library, nullptr, &context_settings) == UCC_OK);
  require(ucc_context_create(library, &shared, context_settings, &context) == UCC_OK);
  const ucc_team_params_t members{.mask = UCC_TEAM_PARAM_FIELD_OOB, .oob = out_of_band};
  ucc_team_h fresh = nullptr;
  require(ucc_team_create_post(&context, 1, &members, &fresh) == UCC_OK);
  ucc_status_t status = UCC_INPROGRESS;
  while ((status = ucc_team_create_test(fresh)) == UCC_INPROGRESS) ucc_context_progress(context);
  require(status == UCC_OK);
  team = fresh;
}

void run(ucc_coll_args_t arguments, int posts = 1, ucc_ee_h engine = nullptr) {
  const ucc_coll_args_t before = arguments;
  ucc_coll_req_h request = nullptr;
  require(ucc_collective_init(&arguments, &request, team) == UCC_OK);
  require(arguments.mask == before.mask && arguments.cb.cb == before.cb.cb);
  for (int post = 0; post < posts; ++post) {
    ucc_ev_t trigger{.ev_type = UCC_EVENT_COMPUTE_COMPLETE, .req = request};
    if (engine != nullptr) require(ucc_ee_set_event(engine, &trigger) == UCC_OK);
    require((engine != nullptr ? ucc_collective_triggered_post(engine, &trigger) : ucc_collective_post(request)) >= 0);
    while (ucc_collective_test(request) > 0) ucc_context_progress(context);
    require(ucc_collective_test(request) == UCC_OK);
  }
  // An entry must end with the work, and not with this.
  if (posts > 1) usleep(300'000);
  require(ucc_collective_finalize(request) == UCC_OK);
}

void communicate() {
  float in[256] = {static_cast<float>(rank + 1)};
  float out[256] = {};
  const auto floats = [](float* data, uint64_t count) {
    return ucc_coll_buffer_info_t{data, count, UCC_DT_FLOAT32, UCC_MEMORY_TYPE_HOST};
  };
  int callbacks = 0;
  run({.mask = UCC_COLL_ARGS_FIELD_FLAGS | UCC_COLL_ARGS_FIELD_CB,
       .coll_type = UCC_COLL_TYPE_ALLREDUCE,
       .src = {floats(in, 256)},
       .dst = {floats(out, 256)},
       .flags = UCC_COLL_ARGS_FLAG_PERSISTENT,
       .cb = {[](void* count, ucc_status_t /*status*/) { ++*static_cast<int*>(count); }, &callbacks}},
      20);
  require(callbacks == 20 && out[0] == 3);

  uint32_t counts[] = {3, 5};
  uint32_t places[] = {0, 3};
  const ucc_coll_buffer_info_v_t uneven{out, reinterpret_cast<ucc_count_t*>(counts),
                                        reinterpret_cast<ucc_aint_t*>(places), UCC_DT_FLOAT32, UCC_MEMORY_TYPE_HOST};
  ucc_coll_args_t gather{
      .coll_type = UCC_COLL_TYPE_GATHERV, .src = {floats(in, counts[rank])}, .dst = {.info_v = uneven}};
  // Only the root's destination counts, so another's may hold anything.
  if (rank != 0) gather.dst.info_v.counts = reinterpret_cast<ucc_count_t*>(8);
  run(gather);

  run({.mask = UCC_COLL_ARGS_FIELD_ACTIVE_SET | UCC_COLL_ARGS_FIELD_TAG,
       .coll_type = UCC_COLL_TYPE_BCAST,
       .src = {floats(in, 7)},
       .root = 1,
       .active_set = {1, -1, 2}});
  require(in[0] == 2);

  const ucc_ee_params_t thread{.ee_type = UCC_EE_CPU_THREAD};
  ucc_ee_h engine = nullptr;
  require(ucc_ee_create(team, &thread, &engine) == UCC_OK);
  run({.coll_type = UCC_COLL_TYPE_BCAST, .src = {floats(in, 9)}}, 1, engine);
}

}  // namespace

int main(int argc, char** /*argv*/) {
  meeting =
      static_cast<Meeting*>(mmap(nullptr, sizeof(Meeting), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  rank = fork() == 0 ? 1 : 0;
  alarm(60);
  join();
  communicate();
  if (argc > 1 && rank == 1) meet();
  run({.coll_type = UCC_COLL_TYPE_BARRIER});
  meet();
  int status = 0;
  if (rank == 0) require(wait(&status) > 0 && status == 0);
}
