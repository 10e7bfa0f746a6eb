#include <gtest/gtest.h>
#include <nvrtc.h>

#include <array>

#include "support/trace.hpp"

namespace warptape::test {
namespace {

TEST(Nvrtc, CompilesEveryMacro) {
  nvrtcProgram program = nullptr;
  ASSERT_EQ(nvrtcCreateProgram(&program, read_file("compile/every_macro.cu").c_str(), "kernel.cu", 0, nullptr, nullptr),
            NVRTC_SUCCESS);
  const std::array options = {"-std=c++17", "-arch=sm_90", "-I../device"};
  EXPECT_EQ(nvrtcCompileProgram(program, options.size(), options.data()), NVRTC_SUCCESS);
  size_t size = 0;
  nvrtcGetProgramLogSize(program, &size);
  std::string text(size, '\0');
  nvrtcGetProgramLog(program, text.data());
  EXPECT_STREQ(text.c_str(), "");
  nvrtcGetPTXSize(program, &size);
  text.resize(size);
  nvrtcGetPTX(program, text.data());
  EXPECT_NE(text.find("%globaltimer"), std::string::npos);
  nvrtcDestroyProgram(&program);
}

}  // namespace
}  // namespace warptape::test
