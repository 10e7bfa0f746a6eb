// An ordinary CUTLASS program. The session is all that it has of Warptape: the kernel finds its probe by name.
#include <cutlass/gemm/device/gemm_universal_adapter.h>

#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>
#include <warptape/session.hpp>

using namespace cute;
using namespace cutlass::layout;
using cutlass::half_t;
using cutlass::arch::OpClassTensorOp;
using cutlass::arch::Sm90;

using TileShape = Shape<_64, _256, _64>;
using Cluster = Shape<_2, _1, _1>;
using Epilogue = cutlass::epilogue::collective::CollectiveBuilder<
    Sm90, OpClassTensorOp, TileShape, Cluster, cutlass::epilogue::collective::EpilogueTileAuto, float, float, void,
    RowMajor, 8, half_t, RowMajor, 8, cutlass::epilogue::TmaWarpSpecialized>::CollectiveOp;
using Mainloop = cutlass::gemm::collective::CollectiveBuilder<
    Sm90, OpClassTensorOp, half_t, RowMajor, 8, half_t, ColumnMajor, 8, float, TileShape, Cluster,
    cutlass::gemm::collective::StageCountAutoCarveout<sizeof(Epilogue::SharedStorage)>,
    cutlass::gemm::KernelTmaWarpSpecializedPingpong>::CollectiveOp;
using Gemm = cutlass::gemm::device::GemmUniversalAdapter<
    cutlass::gemm::kernel::GemmUniversal<Shape<int, int, int>, Mainloop, Epilogue>>;

int main() {
  constexpr int kSide = 4096;
  constexpr size_t kElements = size_t{kSide} * kSide;
  half_t* data = nullptr;
  cudaMalloc(&data, 3 * kElements * sizeof(half_t));
  cudaMemset(data, 0x11, 3 * kElements * sizeof(half_t));
  const auto stride = make_stride(int64_t{kSide}, _1{}, int64_t{0});

  const warptape::Session session;
  const cutlass::Status status = Gemm()({cutlass::gemm::GemmUniversalMode::kGemm,
                                         {kSide, kSide, kSide},
                                         {data, stride, data + kElements, stride},
                                         {{1, 0}, nullptr, stride, data + 2 * kElements, stride}});
  return status == cutlass::Status::kSuccess && cudaDeviceSynchronize() == cudaSuccess ? 0 : 1;
}
