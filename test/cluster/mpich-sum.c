/* Sums the ranks of an MPICH job. The constants are MPICH's stable ABI, so the test image needs no headers. */
#include <stdio.h>
#include <unistd.h>

enum { COMM_WORLD = 0x44000000, TYPE_INT = 0x4c000405, OP_SUM = 0x58000003 };
int MPI_Init(int *, char ***), MPI_Finalize(void), MPI_Comm_rank(int, int *);
int MPI_Allreduce(const void *, void *, int, int, int, int);

int main(int argc, char **argv) {
  char host[256];
  int rank, sum;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(COMM_WORLD, &rank);
  MPI_Allreduce(&rank, &sum, 1, TYPE_INT, OP_SUM, COMM_WORLD);
  gethostname(host, sizeof host);
  printf("%s rank=%d sum=%d\n", host, rank, sum);
  return MPI_Finalize();
}
