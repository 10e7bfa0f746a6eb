// Names that come from a kernel's image. A library stands in for a cubin.
#include <gtest/gtest.h>

#include <warptape/session.hpp>

#include "support/files.hpp"
#include "support/program.hpp"

namespace warptape::test {
namespace {

TEST(CompiledSites, AreFoundInALibrarysSymbols) {
  EXPECT_EQ(register_sites(read_file(programs() / "libwarptape_late_library.so")), 1);
  EXPECT_EQ(register_sites(""), 0);
}

TEST(CompiledSites, ASymbolThatIsCutOrChangedGivesNone) {
  const std::string library = read_file(programs() / "libwarptape_late_library.so");
  const size_t start = library.find("4SiteILj");
  const std::string symbol = library.substr(start, library.find("EE", start) + 1 - start);
  ASSERT_EQ(register_sites(symbol), 1);
  for (size_t size = 0; size < symbol.size(); ++size) EXPECT_EQ(register_sites(symbol.substr(0, size)), 0) << size;
  for (size_t place = 0; place < symbol.size(); ++place) {
    std::string changed = symbol;
    changed[place] ^= 1;
    EXPECT_EQ(register_sites(changed), 0) << changed;
  }
}

TEST(ProbeBytes, OfTheWrongSizeRecordNothing) {
  const Probe probe = Probe{}.expecting(5);
  const std::string bytes(reinterpret_cast<const char*>(&probe), sizeof probe);
  EXPECT_EQ(probe_from_bytes(bytes).launch.channels, 5);
  EXPECT_EQ(probe_from_bytes(bytes + "x").launch.channels, 0);
}

}  // namespace
}  // namespace warptape::test
