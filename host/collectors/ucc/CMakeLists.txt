warptape_add_collector(ucc SOURCES collector.cpp describe.cpp EXPORTS warptape_ucc_wrappers)
