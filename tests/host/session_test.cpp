// A session as host code meets it: its file, its threads, and how it fails.
#include <dlfcn.h>
#include <gmock/gmock.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <latch>
#include <set>
#include <thread>
#include <warptape/device.hpp>

#include "support/program.hpp"
#include "support/trace.hpp"

namespace warptape::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::MatchesRegex;
using testing::Pair;
using testing::SizeIs;

void leave_mark(const Session& session, int number = 0) {
  auto channel = session.host_probe().open();
  WARPTAPE_MARK(channel, "mark", step(number));
}

TEST(Session, NamesItsFileAfterJobAttemptAndRank) {
  Settings settings = settings_for(Backend::cpu);
  settings.job = "../train \"7\"";
  settings.attempt = 2;
  settings.rank = 12;
  TestSession session(settings);
  leave_mark(session);
  const Trace trace = session.finish();
  EXPECT_THAT(std::filesystem::path(session.capture_path()).filename().string(),
              MatchesRegex("x---train--7-_attempt2_.*_rank12.wtape"));
  EXPECT_THAT(trace.other_data, HasSubstr(R"("job":"../train \"7\"")"));
  EXPECT_EQ(trace.only("mark").process, "rank 12");
}

TEST(Session, GivesEachHostThreadATrackOnTheWallClock) {
  const auto wall = [] {
    return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
  };
  const int64_t before = wall();
  TestSession session;
  std::vector<std::jthread> threads(8);
  for (int number = 0; number < 8; ++number) {
    threads[number] = std::jthread([&, number] {
      leave_mark(session, number);
      session.flush();
    });
  }
  threads.clear();
  const Trace trace = session.finish();
  std::set<std::string> tracks;
  for (const Event& mark : trace.named("mark")) {
    tracks.insert(mark.track);
    EXPECT_EQ(mark.category, "host");
    EXPECT_GT(mark.start, before - 1'000'000);
    EXPECT_LT(mark.start, wall() + 1'000'000);
  }
  EXPECT_THAT(tracks, SizeIs(8));
  EXPECT_THAT(trace.problems, IsEmpty());
}

TEST(Session, MayCloseWhileOtherThreadsUseIt) {
  TestSession session;
  leave_mark(session, -1);
  const Group group = session.group("world", {0}, 0);
  std::vector<std::jthread> threads(4);
  for (int number = 0; number < 4; ++number) {
    threads[number] = std::jthread([&, number] {
      for (int round = 0; round < 200; ++round) {
        session.collective("barrier", group, {}, {}).mark_completed();
        session.start();
        leave_mark(session, number);
        if (number == 0 && round == 100) session.close();
      }
    });
  }
  threads.clear();
  EXPECT_FALSE(session.flush());
  EXPECT_EQ(session.finish().named("mark").at(0).number("step"), -1);
}

TEST(Session, WhenOffLeavesNoFile) {
  const ScratchFolder folder;
  Settings settings = settings_for(Backend::cpu, folder.path);
  settings.recording = Recording::off;
  Session session(settings);
  session.start();
  leave_mark(session);
  EXPECT_FALSE(session.is_recording());
  EXPECT_EQ(session.collective("barrier", session.group("world", {0}, 0), {}, {}).sequence(), 1);
  EXPECT_TRUE(std::filesystem::is_empty(folder.path));
}

/// What the session says as it gives up.
std::string complaint_about(const Settings& settings) {
  testing::internal::CaptureStderr();
  Session session(settings);
  for (int i = 0; i < 3; ++i) leave_mark(session);
  EXPECT_FALSE(session.is_recording());
  session.close();
  return testing::internal::GetCapturedStderr();
}

TEST(Session, ThatCannotWorkSaysSoOnce) {
  const ScratchFolder folder;
  write_file(folder.path / "file", "");
  EXPECT_THAT(complaint_about(settings_for(Backend::cpu, folder.path / "file")),
              MatchesRegex("warptape: tracing is off: cannot create [^\n]*WARPTAPE_DIR[^\n]*\n"));
  Settings settings = settings_for(Backend::cpu, folder.path);
  settings.ring_bytes = 3000;
  EXPECT_THAT(complaint_about(settings), MatchesRegex("[^\n]*WARPTAPE_RING_KIB[^\n]*\n"));
  settings.ring_bytes = 0;
  settings.memory_bytes = 1000;
  EXPECT_THAT(complaint_about(settings), MatchesRegex("[^\n]*WARPTAPE_MEMORY_MIB\n"));
}

/// Runs `body` in a forked child, and returns its status as waitpid gives it.
template <class Body>
int in_child(const Body& body) {
  static_cast<void>(std::fflush(nullptr));
  const pid_t child = fork();
  if (child == 0) {
    body();
    std::exit(0);  // NOLINT(concurrency-mt-unsafe)
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

TEST(Session, IsWrittenAtExitIfNeverClosed) {
  const ScratchFolder folder;
  const auto leak = [&] {
    static auto* const kLeaked = new Session(settings_for(Backend::cpu, folder.path));
    leave_mark(*kLeaked);
    // Any static object that writing needs is now younger than the exit handler, and so dies before it runs.
    kLeaked->flush();
    leave_mark(*kLeaked);
  };
  ASSERT_EQ(in_child(leak), 0);
  const Trace trace = convert({folder.path});
  EXPECT_THAT(trace.named("mark"), SizeIs(2));
  EXPECT_THAT(trace.problems, IsEmpty());
}

TEST(Session, KeepsWhatWasFlushedBeforeAKill) {
  const ScratchFolder folder;
  const auto die = [&] {
    Session session(settings_for(Backend::cpu, folder.path));
    leave_mark(session);
    session.flush();
    static_cast<void>(std::raise(SIGKILL));
  };
  ASSERT_TRUE(WIFSIGNALED(in_child(die)));
  const Trace trace = convert({folder.path});
  EXPECT_THAT(trace.named("mark"), SizeIs(1));
  EXPECT_THAT(trace.problems, ElementsAre(Pair("captures_not_closed", 1)));
}

TEST(Session, DoesNothingInAForkedChild) {
  TestSession session;
  leave_mark(session, 1);
  const auto meddle = [&] {
    leave_mark(session, 2);
    session.close();
    _exit(session.flush() || session.is_recording() ? 1 : 0);
  };
  EXPECT_EQ(in_child(meddle), 0);
  leave_mark(session, 3);
  const Trace trace = session.finish();
  EXPECT_THAT(trace.numbers("mark", "step"), ElementsAre(1, 3));
  EXPECT_THAT(trace.problems, IsEmpty());
}

TEST(Session, ThatWasClosedCanBeDestroyedInAForkedChild) {
  const ScratchFolder folder;
  auto session = std::make_unique<Session>(settings_for(Backend::cpu, folder.path));
  leave_mark(*session);
  session->close();
  const auto destroy = [&] {
    session.reset();
    _exit(0);
  };
  EXPECT_EQ(in_child(destroy), 0);
}

TEST(Session, IsNotChargedWithWhatAnEarlierOnesChannelLoses) {
  Settings settings = settings_for(Backend::cpu);
  settings.ring_bytes = 4096;
  TestSession ended(settings);
  auto stale = ended.host_probe().open();
  ended.close();
  TestSession session(settings);
  leave_mark(session);
  for (int i = 0; i < 10'000; ++i) WARPTAPE_MARK(stale, "stale", step(i), peer(1));
  stale.close();
  const Trace trace = session.finish();
  EXPECT_THAT(trace.events, SizeIs(1));
  EXPECT_THAT(trace.problems, IsEmpty());
}

TEST(Session, RecordsAThousandHostThreadsAtOnce) {
  constexpr int kThreads = 1000;
  for (const Keep keep : {Keep::all, Keep::last}) {
    Settings settings = settings_for(Backend::cpu);
    settings.keep = keep;
    TestSession session(settings);
    const Probe probe = session.host_probe();
    std::latch all_open(kThreads);
    std::vector<std::jthread> threads;
    threads.reserve(kThreads);
    for (int thread = 0; thread < kThreads; ++thread) {
      threads.emplace_back([&] {
        auto channel = probe.open();
        WARPTAPE_SCOPE(channel, "work");
        all_open.arrive_and_wait();
      });
    }
    threads.clear();
    const Trace trace = keep == Keep::all ? session.finish() : session.dumped();
    EXPECT_THAT(trace.named("work"), SizeIs(kThreads));
    EXPECT_EQ(trace.problem("channels_refused"), 0);
  }
}

TEST(Session, ReadsAChannelThatWakesAfterASilence) {
  TestSession session;
  auto channel = session.host_probe().open();
  for (int round = 0; round < 3; ++round) {
    WARPTAPE_BEGIN(channel, "begun");
    EXPECT_THAT(session.flushed().named("begun"), SizeIs(round + 1));
    for (int flush = 0; flush < 5; ++flush) session.flush();
  }
}

TEST(Session, SurvivesADiskThatFills) {
  const ScratchFolder folder;
  const auto fill = [&] {
    Session session(settings_for(Backend::cpu, folder.path));
    leave_mark(session, 1);
    session.flush();
    const rlim_t room = std::filesystem::file_size(session.capture_path()) + 20;
    const rlimit limit{room, room};
    setrlimit(RLIMIT_FSIZE, &limit);
    leave_mark(session, 2);
    if (session.flush() || session.is_recording()) _exit(1);
  };
  testing::internal::CaptureStderr();
  EXPECT_EQ(in_child(fill), 0);
  EXPECT_THAT(testing::internal::GetCapturedStderr(), MatchesRegex("warptape: tracing is off: cannot write [^\n]*\n"));
  const Trace trace = convert({folder.path});
  EXPECT_THAT(trace.numbers("mark", "step"), ElementsAre(1));
  EXPECT_EQ(trace.problem("damaged_chunks"), 1);
}

TEST(Session, LearnsTheNamesOfALibraryLoadedLater) {
  TestSession session;
  session.flush();
  void* const library = dlopen((programs() / "libwarptape_late_library.so").c_str(), RTLD_NOW);
  ASSERT_NE(library, nullptr);
  const Probe probe = session.host_probe();
  reinterpret_cast<void (*)(const Probe*)>(dlsym(library, "mark_from_library"))(&probe);
  dlclose(library);
  EXPECT_THAT(session.finish().only("from the library").args.at("source"), HasSubstr("late_library.cpp"));
}

TEST(Session, TakesAnEntrysStateFromTheHostWhenNoKernelGivesIt) {
  TestSession session;
  const Group group = session.group("world", {0, 1}, 1);
  const Collective done = session.collective("done", group, {}, {});
  done.mark_started();
  done.mark_completed();
  session.collective("running", group, {}, {}).mark_started();
  const Collective queued = session.collective("queued", group, {}, {});
  const Trace trace = session.finish();
  queued.mark_completed();
  EXPECT_EQ(trace.only("done").args.at("state"), "completed");
  EXPECT_EQ(trace.only("running").args.at("state"), "started");
  EXPECT_EQ(trace.only("queued").args.at("state"), "scheduled");
  EXPECT_FALSE(trace.only("done").unfinished());
  EXPECT_TRUE(trace.only("running").unfinished());
  EXPECT_EQ(trace.only("queued").number("sequence"), 3);
}

TEST(Session, CountsCollectivesWhileStopped) {
  TestSession session;
  const Group group = session.group("world", {0}, 0);
  session.stop();
  session.collective("unseen", group, {}, {});
  session.start();
  session.collective("seen", group, {}, {});
  const Trace trace = session.finish();
  EXPECT_THAT(trace.of("collective"), SizeIs(1));
  EXPECT_EQ(trace.only("seen").number("sequence"), 2);
}

}  // namespace
}  // namespace warptape::test
