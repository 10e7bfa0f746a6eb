warptape_add_collector(torch SOURCES collector.cpp end_signals.cpp gloo_results.cpp helper_programs.cpp
  import_guard.cpp interpreter.cpp process_reporter.cpp python_layout.cpp python_memory.cpp python_stacks.cpp recorder.cpp
  stall_check.cpp EXPORTS warptape_follow_torch warptape_leave_torch_group)
