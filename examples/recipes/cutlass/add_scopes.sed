# Adds an include and scopes to CUTLASS's sm90_gemm_tma_warpspecialized_pingpong.hpp.
/^#pragma once/a #include <warptape/global_probe.hpp>

/ if (producer_warp_role == ProducerWarpRole::Mainloop) {/a auto channel = WARPTAPE_PROBE("gemm").open(WARPTAPE_ROLE("producer")); __syncwarp();
/collective_mainloop\.load($/i WARPTAPE_SCOPE(channel, "load tile");

/warpgroup_reg_alloc</a auto channel = WARPTAPE_PROBE("gemm").open(WARPTAPE_ROLE("consumer")); __syncwarp();
s/math_wg_order_barrier\.wait();/{ WARPTAPE_SCOPE(channel, "wait turn"); & }/
/collective_mainloop\.mma($/,/);/ {
  s/collective_mainloop/{ WARPTAPE_SCOPE(channel, "mma"); &/
  s/^ *);/& }/
}
/auto \[epi_load_pipe_consumer_state_next,/i WARPTAPE_SCOPE(channel, "epilogue");
