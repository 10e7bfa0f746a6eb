// Property tests whose cases are the same in every run, unless RC_PARAMS says otherwise.
#pragma once

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <cstdlib>

namespace warptape::test {

template <class Property>
bool holds(const Property& property) {
  setenv("RC_PARAMS", "seed=1 max_success=300", 0);  // NOLINT(concurrency-mt-unsafe)
  return rc::check(property);
}

/// From `least` to `most`, whatever the size of the case.
template <class T>
T any_between(T least, T most) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange<T>(least, most + 1));
}

}  // namespace warptape::test
