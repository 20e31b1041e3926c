// Kernels that wait for each other or for the host, which running them one at a time would hang.
// Each gives up after some seconds, and the program then fails.
#include "workload.cuh"

static const unsigned long long PATIENCE_NS = 4000000000;

struct Flags {
  volatile int raised[2];
  volatile int gave_up;
};

static Flags *mapped_flags() {
  Flags *flags;
  CHECK(cudaHostAlloc(&flags, sizeof(Flags), cudaHostAllocMapped));
  flags->raised[0] = flags->raised[1] = flags->gave_up = 0;
  return flags;
}

static __device__ void wait_for(Flags *flags, int flag, unsigned long long limit_ns = PATIENCE_NS) {
  for (unsigned long long start = gpu_time(); !flags->raised[flag];)
    if (gpu_time() - start > limit_ns) {
      flags->gave_up = 1;
      return;
    }
}

// Named as NCCL names its kernels.
__global__ void ncclDevKernel_SendRecv(Flags *flags, int side) {
  flags->raised[side] = 1;
  __threadfence_system();
  wait_for(flags, 1 - side);
}

// It waits for longer than gputrace does before it warns of a hang.
__global__ void handshake_kernel(Flags *flags, int side) {
  flags->raised[side] = 1;
  __threadfence_system();
  wait_for(flags, 1 - side, 6000000000);
}

__global__ void host_waiting_kernel(Flags *flags) { wait_for(flags, 0); }
__global__ void bystander_kernel() {}

// A kernel is loaded at its first use, which waits for the GPU even when nothing profiles it.
template <typename Kernel> static void load(Kernel kernel) {
  cudaFuncAttributes attributes;
  CHECK(cudaFuncGetAttributes(&attributes, kernel));
}

// A kernel of 1 block, then twice: two communication kernels that wait for each other, and a kernel of 2 or 3
// blocks. With NUMBER 1, that kernel is launched between the two. With 2, the two are in a graph.
WORKLOAD(peers) {
  cudaStream_t streams[] = {new_stream(), new_stream(), new_stream()};
  load(ncclDevKernel_SendRecv);
  bystander_kernel<<<1, 32, 0, streams[2]>>>();
  for (int blocks : {2, 3}) {
    Flags *flags = mapped_flags();
    auto launch = [&](int side) { ncclDevKernel_SendRecv<<<1, 1, 0, streams[side]>>>(flags, side); };
    if (number == 2) {
      cudaGraphExec_t graphs[] = {captured(streams[0], [&] { launch(0); }), captured(streams[1], [&] { launch(1); })};
      for (int side : {0, 1}) CHECK(cudaGraphLaunch(graphs[side], streams[side]));
    } else {
      launch(0);
      if (number == 1) bystander_kernel<<<blocks, 32, 0, streams[2]>>>();
      launch(1);
    }
    if (number != 1) bystander_kernel<<<blocks, 32, 0, streams[2]>>>();
    CHECK(cudaDeviceSynchronize());
    CHECK(flags->gave_up);
  }
}

// Two kernels wait for each other, and nothing in their name says so.
WORKLOAD(handshake) {
  cudaStream_t streams[] = {new_stream(), new_stream()};
  Flags *flags = mapped_flags();
  for (int side : {0, 1}) handshake_kernel<<<1, 1, 0, streams[side]>>>(flags, side);
  CHECK(cudaDeviceSynchronize());
  CHECK(flags->gave_up);
}

// A kernel waits for the host, which lets it go only after it has launched another. A third follows.
WORKLOAD(waits_for_host) {
  cudaStream_t stream = new_stream();
  Flags *flags = mapped_flags();
  load(bystander_kernel);
  host_waiting_kernel<<<1, 1, 0, stream>>>(flags);
  bystander_kernel<<<2, 32, 0, stream>>>();
  flags->raised[0] = 1;
  CHECK(cudaDeviceSynchronize());
  bystander_kernel<<<3, 32, 0, stream>>>();
  CHECK(cudaDeviceSynchronize());
  CHECK(flags->gave_up);
}

// A communication kernel in one context, and then kernels of 1 and 2 blocks in a new one.
WORKLOAD(peers_then_context) {
  Flags *flags = mapped_flags();
  flags->raised[1] = 1;
  ncclDevKernel_SendRecv<<<1, 1>>>(flags, 0);
  CHECK(cudaDeviceSynchronize());
  CUcontext context;
  CHECK(DRIVER(cuCtxCreate)(&context, nullptr, 0, 0));
  for (int blocks : {1, 2}) bystander_kernel<<<blocks, 32>>>();
  CHECK(cudaDeviceSynchronize());
}
