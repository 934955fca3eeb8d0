// Every kernel, and on the host the program that checks them: all CUBIN [fast].
#include "control.cuh"
#include "floats.cuh"
#include "halves.cuh"
#include "integers.cuh"
#include "matrices.cuh"
#include "memory.cuh"
#include "training.cuh"
#include "warps.cuh"

#ifndef __CUDACC__

bool fast_math;
std::mt19937_64 generator;

static CUmodule module;
static const char *current;

static std::vector<Check> &checks()
{
    static std::vector<Check> all;
    return all;
}

Check::Check(const char *name, void (*run)()) : name(name), run(run)
{
    checks().push_back(*this);
}

static void require(CUresult result)
{
    const char *name;
    if (result != CUDA_SUCCESS && cuGetErrorName(result, &name) == CUDA_SUCCESS)
        throw std::runtime_error(name);
}

void launch(Shape shape, std::initializer_list<Argument> arguments, const char *suffix)
{
    CUfunction function;
    require(cuModuleGetFunction(&function, module, (std::string(current) + suffix).c_str()));
    std::vector<CUdeviceptr> addresses(arguments.size());
    std::vector<void *> parameters;
    for (const Argument &argument : arguments) {
        CUdeviceptr &address = addresses[parameters.size()];
        parameters.push_back(argument.is_array ? &address : argument.data);
        if (argument.is_array) {
            require(cuMemAlloc(&address, argument.bytes));
            require(cuMemcpyHtoD(address, argument.data, argument.bytes));
        }
    }
    require(cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shape.shared_bytes));
    require(cuLaunchKernel(function, shape.grid.x, shape.grid.y, shape.grid.z, shape.block.x, shape.block.y,
                           shape.block.z, shape.shared_bytes, nullptr, parameters.data(), nullptr));
    for (size_t i = 0; i < arguments.size(); i++) {
        if (!addresses[i])
            continue;
        require(cuMemcpyDtoH(arguments.begin()[i].data, addresses[i], arguments.begin()[i].bytes));
        require(cuMemFree(addresses[i]));
    }
}

// A fault sticks to its context, so each failure starts a new one.
static void start(const char *cubin)
{
    CUcontext context;
    require(cuDevicePrimaryCtxReset(0));
    require(cuDevicePrimaryCtxRetain(&context, 0));
    require(cuCtxSetCurrent(context));
    require(cuModuleLoad(&module, cubin));
}

int main(int argc, char **argv)
{
    fast_math = argc > 2;
    require(cuInit(0));
    start(argv[1]);
    int failures = 0;
    for (const Check &check : checks()) {
        current = check.name;
        generator.seed(std::hash<std::string>()(current));
        try {
            check.run();
        } catch (const std::exception &error) {
            printf("%s: %s\n", current, error.what());
            failures++;
            start(argv[1]);
        }
    }
    printf("%zu checks, %d failed\n", checks().size(), failures);
    return failures != 0;
}

#endif
