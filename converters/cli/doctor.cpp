#include <fmt/format.h>
#include <unistd.h>

#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/record_setup.hpp"
#include "cli/variables.hpp"
#include "writers/json_text.hpp"
#include "writers/table.hpp"

namespace warptape::cli {
namespace {

struct Checkup {
  std::string name;
  std::string why_not;  ///< Empty if it works.
  std::string use;
};

std::string why_no_device(const char* device) {
  return access(device, R_OK | W_OK) == 0 ? "" : std::string(device) + ": " + std::generic_category().message(errno);
}

std::vector<Checkup> check_this_machine() {
  const std::map<std::string, std::string> uses = {
      {"nccl",
       "collectives, channels and proxy steps, if the job's NCCL or RCCL takes profiler plugins of v4 or newer"},
      {"cupti", "CUDA calls, kernels and copies, if the job finds CUPTI"},
      {"roctracer", "HIP calls, kernels and copies, if the job finds roctracer"},
      {"torch", "PyTorch's flight entries with their Python stacks"},
      {"ucc", "UCC's collectives"}};
  const std::string no_nvidia = why_not_loadable("libcuda.so.1");
  const std::string no_amd = why_no_device("/dev/kfd");
  std::vector<Checkup> checks = {{"NVIDIA driver", no_nvidia, "libcuda.so.1 loads"},
                                 {"AMD driver", no_amd, "/dev/kfd is open to this user"}};
  for (auto& [name, why_not, is_notable] : choose_collectors(false).collectors) {
    const bool lacks_driver = (name == "cupti" && !no_nvidia.empty()) || (name == "roctracer" && !no_amd.empty()) ||
                              (name == "nccl" && !no_nvidia.empty() && !no_amd.empty());
    if (why_not.empty() && lacks_driver) why_not = "it loads, but its GPU driver is not here";
    checks.push_back({name + " collector", why_not, uses.at(name)});
  }
  checks.push_back({"black boxes", why_no_black_boxes(), black_box_folder().string() + " has room for them"});
  return checks;
}

}  // namespace

void doctor(Form form) {
  std::string text;
  auto list = nlohmann::ordered_json::array();
  for (const auto& [name, why_not, use] : check_this_machine()) {
    const bool works = why_not.empty();
    list.push_back({{"name", name}, {"works", works}, {"detail", works ? use : why_not}});
    text += fmt::format("{:<21}{:<5}{}\n", name, works ? "yes" : "no", writers::printable(works ? use : why_not));
  }
  print(form == Form::json ? writers::dump({{"checks", std::move(list)}}, 1) + '\n' : text);
}

}  // namespace warptape::cli
