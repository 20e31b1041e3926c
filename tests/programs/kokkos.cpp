// A Kokkos program that knows nothing of gputrace. It needs no GPU.
#include <Kokkos_Core.hpp>
#include <Kokkos_Profiling_ProfileSection.hpp>
#include <cstdio>

int main(int count, char **arguments) {
  Kokkos::ScopeGuard guard(count, arguments);
  Kokkos::Profiling::ProfilingSection section("whole solve");
  section.start();
  Kokkos::Profiling::pushRegion("solver");
  int sum = 0;
  for (int round = 0; round < 3; round++) {
    Kokkos::parallel_for("relax", 100, KOKKOS_LAMBDA(int) {});
    Kokkos::parallel_reduce("residual", 100, KOKKOS_LAMBDA(int index, int &part) { part += index; }, sum);
  }
  Kokkos::Profiling::popRegion();
  Kokkos::Profiling::markEvent("converged");
  section.stop();
  printf("%d\n", sum);
}
