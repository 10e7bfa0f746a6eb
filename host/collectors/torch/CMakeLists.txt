warptape_add_collector(torch SOURCES collector.cpp interpreter.cpp recorder.cpp EXPORTS warptape_follow_torch)
