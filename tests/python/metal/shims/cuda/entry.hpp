// Makes a CUDA kernel of the shader before it.
extern "C" __global__ void __launch_bounds__(kThreads)
    entry(const Source* source, Result* result, const First* first, Second* second,
          const int* table, const __grid_constant__ Numbers numbers) {
  run(source, result, first, second, table, numbers, blockIdx.x, threadIdx.x);
}
