/* A solver that offers PAPI's software-defined events, and knows nothing of Longpole.
 *
 *   cc solver.c -lsde -o solver
 *   longpole record -o run --counters 'sde:::solver::*' --counter-period 5ms -- ./solver
 *   longpole stats run --by counter
 */
#include <sde_lib.h>
#include <unistd.h>

static long long iterations;
static double residual = 1;

static long long flops(void* each) { return iterations * *(long long*)each; }

int main(void) {
  static long long flops_an_iteration = 1000;
  void* restarts;
  papi_handle_t solver = papi_sde_init("solver");
  papi_sde_register_counter(solver, "iterations", PAPI_SDE_DELTA, PAPI_SDE_long_long, &iterations);
  papi_sde_register_counter(solver, "residual", PAPI_SDE_INSTANT, PAPI_SDE_double, &residual);
  papi_sde_register_counter_cb(solver, "flops", PAPI_SDE_DELTA, PAPI_SDE_long_long, flops,
                               &flops_an_iteration);
  papi_sde_create_counter(solver, "restarts", PAPI_SDE_DELTA, &restarts);

  while (iterations < 20) {
    usleep(2000);
    residual /= 2;
    if (++iterations % 5 == 0) papi_sde_inc_counter(restarts, 1);
  }
  papi_sde_shutdown(solver);
}
