// The rules of the diagnosis, in the order in which they run. To add one, write rules/NAME.cpp, declare and list it
// here, and test it in tests/converters/rules/NAME_test.cpp. docs/diagnose.md has a row for each rule.
#pragma once

#include "diagnosis/conclusions.hpp"
#include "diagnosis/rank_sets.hpp"

namespace warptape::diagnosis {

/// A rule reads the facts and the earlier rules' conclusions, and adds its own.
using RuleFunction = void(const Facts& facts, Conclusions& conclusions);

enum class Runs : uint8_t {
  always,
  if_evidence_suffices,  ///< No earlier rule has found `too_little_evidence`.
  if_no_crash,           ///< Nor `crashed`. The waits that a crash leaves behind say nothing of the other ranks.
  if_no_fault,           ///< No earlier rule has found a crash, a mismatch or a hang.
  if_nothing_found,      ///< No earlier rule has found anything but notes.
  if_job_ran_on,         ///< The same, and the job is not known to have stopped. Slowness would not explain that.
};

struct Rule {
  std::string_view name;  ///< Scripts may rely on it: it is the `rule` of a finding in JSON.
  Runs runs;
  RuleFunction* apply;
};

namespace rules {
RuleFunction unknown_ranks;
RuleFunction unknown_numbers;
RuleFunction too_few_dumps;
RuleFunction call_mismatch;
RuleFunction unbalanced_all_to_all;
RuleFunction first_to_fail;
RuleFunction logged_failure;
RuleFunction first_to_die;
RuleFunction closed_early;
RuleFunction left_early;
RuleFunction frozen_rank;
RuleFunction failed_gpu;
RuleFunction stalled_gpu;
RuleFunction stuck_kernel;
RuleFunction left_behind;
RuleFunction idle_rank;
RuleFunction wait_cycle;
RuleFunction no_dump;
RuleFunction all_arrived;
RuleFunction blocked_in_python;
RuleFunction gloo_timeout;
RuleFunction logged_timeout;
RuleFunction faulted_warp;
RuleFunction running_kernel;
RuleFunction straggler;
RuleFunction slow_stage;
RuleFunction logged_stop;
RuleFunction no_collectives;
RuleFunction stopped;
RuleFunction unknown_age;
RuleFunction gpu_health;
RuleFunction log_notes;
RuleFunction missing_dumps;
RuleFunction not_cleared;
RuleFunction not_waiting;
RuleFunction under_way;
RuleFunction core_advice;
RuleFunction blind_spots;
RuleFunction other_runs;
}  // namespace rules

inline constexpr std::array kRules = {
    // Is there enough evidence?
    Rule{"unknown_ranks", Runs::if_nothing_found, rules::unknown_ranks},
    Rule{"unknown_numbers", Runs::if_nothing_found, rules::unknown_numbers},
    Rule{"too_few_dumps", Runs::if_nothing_found, rules::too_few_dumps},

    // Faults. A rule that knows a more direct cause comes before one that infers a cause from the waits.
    Rule{"call_mismatch", Runs::if_evidence_suffices, rules::call_mismatch},
    Rule{"unbalanced_all_to_all", Runs::if_evidence_suffices, rules::unbalanced_all_to_all},
    Rule{"first_to_fail", Runs::if_evidence_suffices, rules::first_to_fail},
    Rule{"logged_failure", Runs::if_no_fault, rules::logged_failure},
    Rule{"first_to_die", Runs::if_no_crash, rules::first_to_die},
    Rule{"closed_early", Runs::if_no_crash, rules::closed_early},
    Rule{"left_early", Runs::if_no_crash, rules::left_early},
    Rule{"frozen_rank", Runs::if_no_crash, rules::frozen_rank},
    Rule{"failed_gpu", Runs::if_no_crash, rules::failed_gpu},
    Rule{"stalled_gpu", Runs::if_no_crash, rules::stalled_gpu},
    Rule{"stuck_kernel", Runs::if_no_crash, rules::stuck_kernel},
    Rule{"left_behind", Runs::if_no_crash, rules::left_behind},
    Rule{"idle_rank", Runs::if_no_crash, rules::idle_rank},
    Rule{"wait_cycle", Runs::if_no_crash, rules::wait_cycle},
    Rule{"no_dump", Runs::if_no_crash, rules::no_dump},
    Rule{"all_arrived", Runs::if_no_crash, rules::all_arrived},
    Rule{"blocked_in_python", Runs::if_nothing_found, rules::blocked_in_python},
    Rule{"gloo_timeout", Runs::if_nothing_found, rules::gloo_timeout},
    Rule{"logged_timeout", Runs::if_no_fault, rules::logged_timeout},
    Rule{"faulted_warp", Runs::if_no_fault, rules::faulted_warp},
    Rule{"running_kernel", Runs::if_nothing_found, rules::running_kernel},
    Rule{"straggler", Runs::if_job_ran_on, rules::straggler},
    Rule{"slow_stage", Runs::if_job_ran_on, rules::slow_stage},

    // Nothing was found. Is there evidence that the job is well?
    Rule{"logged_stop", Runs::if_nothing_found, rules::logged_stop},
    Rule{"no_collectives", Runs::if_nothing_found, rules::no_collectives},
    Rule{"stopped", Runs::if_nothing_found, rules::stopped},
    Rule{"unknown_age", Runs::if_nothing_found, rules::unknown_age},

    // Notes, which leave the verdict as it is.
    Rule{"gpu_health", Runs::always, rules::gpu_health},
    Rule{"log_notes", Runs::always, rules::log_notes},
    Rule{"missing_dumps", Runs::if_evidence_suffices, rules::missing_dumps},
    Rule{"not_cleared", Runs::if_evidence_suffices, rules::not_cleared},
    Rule{"not_waiting", Runs::if_evidence_suffices, rules::not_waiting},
    Rule{"under_way", Runs::if_evidence_suffices, rules::under_way},
    Rule{"core_advice", Runs::always, rules::core_advice},
    Rule{"blind_spots", Runs::if_nothing_found, rules::blind_spots},
    Rule{"other_runs", Runs::always, rules::other_runs},
};

}  // namespace warptape::diagnosis
