/* The part of Open MPI that we use, as tables that declare nothing by themselves. It has been the
 * same in every libmpi.so.40, and a test holds each row against mpi.h. */
#ifndef LM_MPI_API_H
#define LM_MPI_API_H

/* clang-format off */

/* X(name, definition) */
#define LM_MPI_TYPES(X)                                                                            \
    X(MPI_Comm, struct ompi_communicator_t *)                                                      \
    X(MPI_Datatype, struct ompi_datatype_t *)                                                      \
    X(MPI_Errhandler, struct ompi_errhandler_t *)                                                  \
    X(MPI_Op, struct ompi_op_t *)                                                                  \
    X(MPI_Request, struct ompi_request_t *)                                                        \
    X(MPI_Status, struct ompi_status_public_t)

/* X(name, value). MPI_IN_PLACE and MPI_STATUSES_IGNORE are pointers. */
#define LM_MPI_CONSTANTS(X)                                                                        \
    X(MPI_SUCCESS, 0)                                                                              \
    X(MPI_THREAD_SERIALIZED, 2)                                                                    \
    X(MPI_MAX_ERROR_STRING, 256)                                                                   \
    X(MPI_IN_PLACE, 1)                                                                             \
    X(MPI_STATUSES_IGNORE, 0)

/* X(name, the symbol whose address it is) */
#define LM_MPI_HANDLES(X)                                                                          \
    X(MPI_COMM_WORLD, ompi_mpi_comm_world)                                                         \
    X(MPI_ERRORS_RETURN, ompi_mpi_errors_return)                                                   \
    X(MPI_SUM, ompi_mpi_op_sum)                                                                    \
    X(MPI_BYTE, ompi_mpi_byte)                                                                     \
    X(MPI_UINT16_T, ompi_mpi_uint16_t)                                                             \
    X(MPI_INT64_T, ompi_mpi_int64_t)                                                               \
    X(MPI_FLOAT, ompi_mpi_float)

/* X(name, parameters). Each gives an int. */
#define LM_MPI_FUNCTIONS(X)                                                                        \
    X(MPI_Initialized, (int *flag))                                                                \
    X(MPI_Init_thread, (int *argc, char ***argv, int required, int *provided))                     \
    X(MPI_Finalized, (int *flag))                                                                  \
    X(MPI_Finalize, (void))                                                                        \
    X(MPI_Error_string, (int code, char *text, int *length))                                       \
    X(MPI_Comm_dup, (MPI_Comm comm, MPI_Comm *copy))                                               \
    X(MPI_Comm_free, (MPI_Comm *comm))                                                             \
    X(MPI_Comm_set_errhandler, (MPI_Comm comm, MPI_Errhandler handler))                            \
    X(MPI_Comm_rank, (MPI_Comm comm, int *rank))                                                   \
    X(MPI_Comm_size, (MPI_Comm comm, int *size))                                                   \
    X(MPI_Testall, (int count, MPI_Request *requests, int *flag, MPI_Status *statuses))            \
    X(MPI_Iallreduce, (const void *from, void *to, int count, MPI_Datatype type, MPI_Op op,        \
                       MPI_Comm comm, MPI_Request *request))                                       \
    X(MPI_Ireduce, (const void *from, void *to, int count, MPI_Datatype type, MPI_Op op, int root, \
                    MPI_Comm comm, MPI_Request *request))                                          \
    X(MPI_Iallgather, (const void *from, int from_count, MPI_Datatype from_type, void *to,         \
                       int to_count, MPI_Datatype to_type, MPI_Comm comm, MPI_Request *request))   \
    X(MPI_Ibcast, (void *data, int count, MPI_Datatype type, int root, MPI_Comm comm,              \
                   MPI_Request *request))                                                          \
    X(MPI_Isend, (const void *from, int count, MPI_Datatype type, int peer, int tag,               \
                  MPI_Comm comm, MPI_Request *request))                                            \
    X(MPI_Irecv, (void *to, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,        \
                  MPI_Request *request))

/* clang-format on */

#endif
