// `kernel_faults LAUNCHES NAME...`: kernels with one fault each, and their cured twins, whose names end in `_cured`.
// For each name it prints the mean nanoseconds of a launch, and the bytes that the process then has resident. A comment
// marks the line that has the fault.
#include "../cuda/turns.cuh"

#include <csignal>
#include <cub/block/block_reduce.cuh>
#include <functional>

// The matrices are square, and four times as large as an H100's L2 cache.
constexpr int WIDTH = 8192;
constexpr int TILE = 32;

__global__ void strided_load(const float *in, float *out) {
  int x = blockIdx.x * TILE + threadIdx.x;
  int y = blockIdx.y * 8 + threadIdx.y;
  float value = in[x * WIDTH + y]; // fault: strided_load
  out[y * WIDTH + x] = value;
}

__global__ void strided_store(const float *in, float *out) {
  int x = blockIdx.x * TILE + threadIdx.x;
  int y = blockIdx.y * 8 + threadIdx.y;
  float value = in[y * WIDTH + x];
  out[x * WIDTH + y] = value; // fault: strided_store
}

// A column of the tile lies in one bank of shared memory, unless the rows are padded.
template <int PADDING> __global__ void tiled_transpose(const float *in, float *out) {
  __shared__ float tile[TILE][TILE + PADDING];
  int left = blockIdx.x * TILE;
  int top = blockIdx.y * TILE;
  for (int row = threadIdx.y; row < TILE; row += 8)
    tile[row][threadIdx.x] = in[(top + row) * WIDTH + left + threadIdx.x];
  __syncthreads();
  for (int row = threadIdx.y; row < TILE; row += 8) {
    float value = tile[threadIdx.x][row]; // fault: bank_conflicts
    out[(left + row) * WIDTH + top + threadIdx.x] = value;
  }
}

__device__ __forceinline__ float series(float value, int terms) {
#pragma unroll 16
  for (int term = 0; term < terms; term++) value = value * 0.5f + 1; // fault: divergence
  return value;
}

// One thread in eight has work to do. `group` neighbours decide alike, so a warp diverges unless that is 32.
__global__ void sparse_series(float *values, int group, int terms) {
  int at = blockIdx.x * blockDim.x + threadIdx.x;
  if (at / group % 8 == blockIdx.x % 8) values[at] = series(values[at], terms);
}

// The sums need over 48 registers, and two blocks on a multiprocessor leave each thread 32.
template <int BLOCKS> __global__ void __launch_bounds__(1024, BLOCKS) many_sums(float *values, int rounds) {
  int at = blockIdx.x * blockDim.x + threadIdx.x;
  float sums[48];
#pragma unroll
  for (int i = 0; i < 48; i++) sums[i] = values[at] + i;
#pragma unroll 1
  for (int round = 0; round < rounds; round++) {
#pragma unroll
    for (int i = 0; i < 48; i++) sums[i] = sums[i] * 0.5f + sums[(i + 7) % 48]; // fault: spills
  }
  float total = 0;
#pragma unroll
  for (int i = 0; i < 48; i++) total += sums[i];
  values[at] = total;
}

// The first `workers` threads fill the block's table, while the others wait for it.
__global__ void shared_table(float *values, int workers, int terms) {
  __shared__ float table[1024];
  int at = blockIdx.x * blockDim.x + threadIdx.x;
  if (threadIdx.x < workers)
    for (int entry = threadIdx.x; entry < 1024; entry += workers) table[entry] = series(entry, terms);
  __syncthreads(); // fault: barrier
  values[at] = table[1023 - threadIdx.x];
}

// It is launched with shared memory that it does not use, which leaves room for few blocks on a multiprocessor.
__global__ void scale(const float *in, float *out) {
  int at = blockIdx.x * blockDim.x + threadIdx.x;
  out[at] = 2 * in[at];
}

// A block follows a chain of loads, which takes as long whether or not the rest of the GPU is busy.
__global__ void follow_chain(const int *next, int *ends, int links) {
  int thread = blockIdx.x * blockDim.x + threadIdx.x;
  int at = thread;
  for (int link = 0; link < links; link++) at += __ldcg(next + at);
  ends[thread] = at;
}

// Its time is spent inside CUB's headers.
__global__ void block_sums(float *values, int rounds) {
  using Reduction = cub::BlockReduce<float, 256>;
  __shared__ Reduction::TempStorage storage;
  float value = values[blockIdx.x * blockDim.x + threadIdx.x];
  for (int round = 0; round < rounds; round++) {
    value = Reduction(storage).Sum(value); // fault: inlined
    __syncthreads();
  }
  if (threadIdx.x == 0) values[blockIdx.x * blockDim.x] = value;
}

__device__ __noinline__ float long_series(float value) {
#pragma unroll 16
  for (int term = 0; term < 1024; term++) value = value * 0.25f + 2; // fault: not_inlined
  return value;
}

__global__ void calls_a_function(float *values) {
  int at = blockIdx.x * blockDim.x + threadIdx.x;
  values[at] = long_series(values[at]);
}

// Stops the whole process for a second, as a debugger or a scheduler might, while the GPU runs what is queued.
static void freeze() {
  CHECK(std::system("(sleep 1; kill -CONT $PPID) &"));
  std::raise(SIGSTOP);
}

static std::map<std::string, std::function<void()>> launchers() {
  float *in = zeroed_floats(WIDTH * WIDTH);
  float *out = zeroed_floats(WIDTH * WIDTH);
  const int units = multiprocessors();
  const dim3 block(TILE, 8);
  const dim3 strips(WIDTH / TILE, WIDTH / 8);
  const dim3 tiles(WIDTH / TILE, WIDTH / TILE);
  const int hoarded_bytes = 100 << 10;
  CHECK(cudaFuncSetAttribute(scale, cudaFuncAttributeMaxDynamicSharedMemorySize, hoarded_bytes));
  // A multiprocessor holds two blocks of 1,024 threads, so this many run at once.
  const int wave = 2 * units;
  auto padded_transpose = [=] { tiled_transpose<1><<<tiles, block>>>(in, out); };
  auto launch_graph = [=] {
    static cudaStream_t stream = new_stream();
    static cudaGraphExec_t graph = captured(stream, [=] {
      strided_load<<<strips, block, 0, stream>>>(in, out);
      tiled_transpose<0><<<tiles, block, 0, stream>>>(in, out);
      strided_load<<<strips, block, 0, stream>>>(in, out);
    });
    CHECK(cudaGraphLaunch(graph, stream));
  };
  auto queue_work_and_freeze = [=] {
    static int launches = 0;
    many_sums<2><<<wave * 4, 1024>>>(out, 64);
    if (++launches == 400) freeze();
  };
  return {
      {"strided_load", [=] { strided_load<<<strips, block>>>(in, out); }},
      {"strided_load_cured", padded_transpose},
      {"strided_store", [=] { strided_store<<<strips, block>>>(in, out); }},
      {"strided_store_cured", padded_transpose},
      {"bank_conflicts", [=] { tiled_transpose<0><<<tiles, block>>>(in, out); }},
      {"bank_conflicts_cured", padded_transpose},
      {"divergence", [=] { sparse_series<<<units * 64, 256>>>(out, 1, 4096); }},
      {"divergence_cured", [=] { sparse_series<<<units * 64, 256>>>(out, 32, 4096); }},
      {"spills", [=] { many_sums<2><<<wave * 4, 1024>>>(out, 64); }},
      {"spills_cured", [=] { many_sums<1><<<wave * 4, 1024>>>(out, 64); }},
      {"barrier", [=] { shared_table<<<wave * 8, 1024>>>(out, 32, 512); }},
      {"barrier_cured", [=] { shared_table<<<wave * 8, 1024>>>(out, 1024, 512); }},
      {"low_occupancy", [=] { scale<<<WIDTH * WIDTH / 256, 256, hoarded_bytes>>>(in, out); }}, // fault: low_occupancy
      {"low_occupancy_cured", [=] { scale<<<WIDTH * WIDTH / 256, 256>>>(in, out); }},
      {"tail_wave", [=] { follow_chain<<<wave + 8, 1024>>>((int *)in, (int *)out, 1000); }}, // fault: tail_wave
      {"tail_wave_cured", [=] { follow_chain<<<wave, 1024>>>((int *)in, (int *)out, 1000 * (wave + 8) / wave); }},
      {"inlined", [=] { block_sums<<<units * 64, 256>>>(out, 64); }},
      {"not_inlined", [=] { calls_a_function<<<units * 64, 256>>>(out); }},
      {"graph", launch_graph},
      {"freeze", queue_work_and_freeze},
      {"idle", [] { sleep(5); }},
      {"start_profiler", [] { CHECK(cudaProfilerStart()); }},
      {"stop_profiler", [] { CHECK(cudaProfilerStop()); }},
  };
}

int main(int argc, char **argv) {
  const int launches = std::atoi(argv[1]);
  auto all = launchers();
  for (int argument = 2; argument < argc; argument++) {
    auto launch = all.at(argv[argument]);
    auto mean_time = [&] {
      auto run = [&] {
        for (int i = 0; i < launches; i++) launch();
        CHECK(cudaDeviceSynchronize());
      };
      return nanoseconds_for(run) / launches;
    };
    if (std::getenv("BENCH_TURNS")) serve_turns(mean_time);
    else {
      double nanoseconds = mean_time();
      std::printf("%s %f %zu\n", argv[argument], nanoseconds, resident_bytes());
    }
  }
  CHECK(cudaGetLastError());
}
