// What torch can only be given in C++: an allocator, a device guard, a generator and the hooks that announce a GPU.
#include <ATen/EmptyTensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/core/CPUAllocator.h>
#include <torch/library.h>

#include <chrono>
#include <map>

#define EXPORT extern "C" __attribute__((visibility("default")))

extern "C" void kb_sim_wrote(uint64_t address, uint64_t bytes, uint64_t source);

namespace {

const c10::Device GPU(c10::kCUDA, 0);

void require_the_gpu(c10::Device device) {
    TORCH_CHECK(device.index() <= 0, "CUDA error: invalid device ordinal: cuda-sim has one GPU, and not ", device);
}

// Python allocates. A tensor may die on any thread, even after the interpreter, so Python collects the dead later.
struct Blocks {
    void *(*allocate)(size_t bytes, const char **why_not);
    std::mutex lock;
    std::vector<void *> dead;
    std::map<const char *, size_t> pinned;
} &blocks = *new Blocks;

void release(void *start) {
    std::lock_guard held(blocks.lock);
    blocks.pinned.erase((char *)start);
    blocks.dead.push_back(start);
}

struct Allocator : c10::Allocator {
    c10::Device device;

    explicit Allocator(c10::Device device) : device(device) {}
    c10::DataPtr allocate(size_t bytes) override {
        if (!bytes) return {nullptr, device};
        const char *why_not = "the allocation was interrupted";
        void *start = blocks.allocate(bytes, &why_not);
        TORCH_CHECK_WITH(OutOfMemoryError, start, "CUDA out of memory. ", why_not);
        if (device.is_cpu()) {
            std::lock_guard held(blocks.lock);
            blocks.pinned[(char *)start] = bytes;
            kb_sim_wrote(uint64_t(start), bytes, 0);  // the host's writes are not seen
        }
        return {start, start, release, device};
    }
    void copy_data(void *to, const void *from, size_t bytes) const override {
        default_copy_data(to, from, bytes);
        kb_sim_wrote(uint64_t(to), bytes, uint64_t(from));
    }
} &on_device = *new Allocator(GPU), &pinned = *new Allocator(c10::kCPU);

// An op's result is first made in the host's memory, which has no cap. So the device is asked about a huge one.
struct Host : c10::Allocator {
    static inline thread_local size_t most = 0;
    c10::Allocator *real = c10::GetCPUAllocator();

    c10::DataPtr allocate(size_t bytes) override {
        if (most && bytes > most) on_device.allocate(bytes);
        return real->allocate(bytes);
    }
    c10::DeleterFnPtr raw_deleter() const override { return real->raw_deleter(); }
    void copy_data(void *to, const void *from, size_t bytes) const override { real->copy_data(to, from, bytes); }
};

// Its state has the layout of CUDA's: the seed, then the offset in Philox's stream.
struct Generator : c10::GeneratorImpl {
    uint64_t state[2] = {c10::default_rng_seed_val, 0};

    Generator() : GeneratorImpl(GPU, c10::DispatchKeySet(c10::DispatchKey::CUDA)) {}
    void set_current_seed(uint64_t seed) override { state[0] = seed, state[1] = 0; }
    void set_offset(uint64_t offset) override {
        TORCH_CHECK(offset % 4 == 0, "offset must be a multiple of 4");
        state[1] = offset;
    }
    uint64_t get_offset() const override { return state[1]; }
    uint64_t current_seed() const override { return state[0]; }
    uint64_t seed() override { return set_current_seed(c10::detail::getNonDeterministicRandom(true)), state[0]; }
    void set_state(const c10::TensorImpl &given) override {
        at::detail::check_rng_state(given);
        TORCH_CHECK(given.numel() == sizeof state, "RNG state is wrong size");
        memcpy(state, given.data(), sizeof state);
    }
    c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
        at::TensorBase bytes = at::detail::empty_cpu({int64_t(sizeof state)}, c10::kByte);
        memcpy(bytes.data_ptr(), state, sizeof state);
        return bytes.getIntrusivePtr();
    }
    Generator *clone_impl() const override {
        auto copy = new Generator;
        memcpy(copy->state, state, sizeof state);
        return copy;
    }
};

// All work has ended when its call returns, so there is never anything to wait for. An event is its time.
struct Guard : c10::impl::DeviceGuardImplInterface {
    using Stream = c10::Stream;
    using Clock = std::chrono::steady_clock;
    static inline thread_local c10::StreamId current = 0;
    static inline std::atomic<c10::StreamId> made = 0;

    static Stream stream(c10::StreamId id) { return Stream(Stream::UNSAFE, GPU, id); }
    c10::DeviceType type() const override { return c10::kCUDA; }
    c10::DeviceIndex deviceCount() const noexcept override { return 1; }
    c10::Device getDevice() const override { return GPU; }
    c10::Device exchangeDevice(c10::Device device) const override { return require_the_gpu(device), GPU; }
    void setDevice(c10::Device device) const override { require_the_gpu(device); }
    void uncheckedSetDevice(c10::Device) const noexcept override {}
    Stream getStream(c10::Device) const override { return stream(current); }
    Stream getDefaultStream(c10::Device) const override { return stream(0); }
    Stream getNewStream(c10::Device, int) const override { return stream(++made); }
    Stream getStreamFromGlobalPool(c10::Device, bool) const override { return stream(++made); }
    Stream exchangeStream(Stream next) const override { return stream(std::exchange(current, next.id())); }
    void *getStreamNativeHandle(Stream) const override { return nullptr; }
    bool queryStream(const Stream &) const override { return true; }
    void synchronizeStream(const Stream &) const override {}
    void synchronizeDevice(c10::DeviceIndex) const override {}
    void record(void **event, const Stream &, c10::DeviceIndex, c10::EventFlag) const override {
        *event = (void *)Clock::now().time_since_epoch().count();
    }
    void block(void *, const Stream &) const override {}
    bool queryEvent(void *) const override { return true; }
    void synchronizeEvent(void *) const override {}
    double elapsedTime(void *first, void *second, c10::DeviceIndex) const override {
        return std::chrono::duration<double, std::milli>(Clock::duration((char *)second - (char *)first)).count();
    }
};

struct Hooks : at::CUDAHooksInterface {
    void init() const override {}
    bool isBuilt() const override { return true; }
    bool isAvailable() const override { return true; }
    bool hasCUDA() const override { return true; }
    bool hasPrimaryContext(c10::DeviceIndex) const override { return true; }
    int getNumGPUs() const override { return 1; }
    c10::DeviceIndex deviceCount() const override { return 1; }
    c10::DeviceIndex current_device() const override { return 0; }
    c10::DeviceIndex getCurrentDevice() const override { return 0; }
    c10::Device getDeviceFromPtr(void *) const override { return GPU; }
    void deviceSynchronize(c10::DeviceIndex) const override {}
    std::string showConfig() const override { return "  - CUDA is simulated by kernelbite's cuda-sim\n"; }
    at::Generator getNewGenerator(c10::DeviceIndex) const override { return at::make_generator<Generator>(); }
    c10::Allocator *getCUDADeviceAllocator() const override { return &on_device; }
    c10::Allocator *getPinnedMemoryAllocator() const override { return &pinned; }
    bool isPinnedPtr(const void *address) const override {
        std::lock_guard held(blocks.lock);
        auto after = blocks.pinned.upper_bound((const char *)address);
        return after != blocks.pinned.begin() && (--after, address < after->first + after->second);
    }
};

const c10::DispatchKeySet KEYS(c10::DispatchKey::CUDA);

c10::ScalarType checked(const c10::IValue *options) {  // dtype, layout, device and pin_memory
    if (!options[2].isNone()) require_the_gpu(options[2].toDevice());
    TORCH_CHECK(options[3].isNone() || !options[3].toBool(), "Only dense CPU tensors can be pinned");
    return options[0].isNone() ? c10::get_default_dtype_as_scalartype() : options[0].toScalarType();
}

void empty(const c10::OperatorHandle &, torch::jit::Stack *stack) {
    const c10::IValue *given = &stack->back() - 5;
    auto format = given[5].isNone() ? c10::MemoryFormat::Contiguous : given[5].toMemoryFormat();
    at::Tensor made = at::detail::empty_generic(given[0].toDimVector(), &on_device, KEYS, checked(given + 1), format);
    torch::jit::drop(*stack, 6);
    stack->emplace_back(std::move(made));
}

void empty_strided(const c10::OperatorHandle &, torch::jit::Stack *stack) {
    const c10::IValue *given = &stack->back() - 5;
    auto sizes = given[0].toDimVector(), strides = given[1].toDimVector();
    at::Tensor made = at::detail::empty_strided_generic(sizes, strides, &on_device, KEYS, checked(given + 2));
    torch::jit::drop(*stack, 6);
    stack->emplace_back(std::move(made));
}

void as_on_the_cpu(const c10::OperatorHandle &op, torch::jit::Stack *stack) {
    op.callBoxedForDispatchKey(c10::DispatchKey::CPU, *stack);
}

torch::Library *aten;

void mark(const c10::TensorImpl &tensor, const char *start, int64_t axis, int64_t run_axis, int64_t run) {
    if (axis == run_axis) return kb_sim_wrote(uint64_t(start), run * tensor.itemsize(), 0);
    for (int64_t index = 0; index < tensor.size(axis); index++)
        mark(tensor, start + index * tensor.strides()[axis] * tensor.itemsize(), axis + 1, run_axis, run);
}

}  // namespace

EXPORT void kb_torch_install(decltype(blocks.allocate) allocate) {
    blocks.allocate = allocate;
    c10::SetAllocator(c10::kCUDA, &on_device, UINT8_MAX);
    c10::SetCPUAllocator(new Host, UINT8_MAX);
    c10::impl::registerDeviceGuard(c10::kCUDA, new Guard);
    // torch asks its registry once, while it is imported, and keeps that object. So ours is built in its place.
    static_assert(sizeof(Hooks) == sizeof(at::CUDAHooksInterface));
    new ((void *)&at::detail::getCUDAHooks()) Hooks;
    // In torch's CUDA build, ours replace the real kernels. It warns of that once.
    struct Silence : c10::WarningHandler {
        void process(const c10::Warning &) override {}
    } silence;
    c10::WarningUtils::WarningHandlerGuard silenced(&silence);
    aten = new torch::Library(torch::Library::IMPL, "aten", c10::DispatchKey::CUDA, __FILE__, __LINE__);
    aten->impl("empty.memory_format", torch::CppFunction::makeFromBoxedFunction<empty>());
    aten->impl("empty_strided", torch::CppFunction::makeFromBoxedFunction<empty_strided>());
}

// For an op that touches no element, such as a view.
EXPORT void kb_torch_share_kernel(const char *name) {
    aten->impl(name, torch::CppFunction::makeFromBoxedFunction<as_on_the_cpu>());
}

// For one allocation on this thread, or 0 for no limit. Returns the limit before.
EXPORT size_t kb_torch_limit_host(size_t bytes) { return std::exchange(Host::most, bytes); }

EXPORT void *kb_torch_take_dead() {
    std::lock_guard held(blocks.lock);
    if (blocks.dead.empty()) return nullptr;
    void *start = blocks.dead.back();
    return blocks.dead.pop_back(), start;
}

// Turns a new CPU tensor into a view of a CUDA tensor's memory. If an op makes it grow, it moves to the host's.
EXPORT void kb_torch_lend(c10::TensorImpl *view, c10::TensorImpl *tensor) {
    const c10::Storage &storage = tensor->storage();
    c10::DataPtr bytes(storage.mutable_data(), c10::kCPU);
    view->set_storage_keep_dtype({{}, storage.nbytes(), std::move(bytes), c10::GetCPUAllocator(), true});
    view->set_sizes_and_strides(tensor->sizes(), tensor->strides(), tensor->storage_offset());
    view->_set_conj(tensor->is_conj());
    view->_set_neg(tensor->is_neg());
}

// Lets a tensor with no axes count as a Python number does when types are promoted.
EXPORT void kb_torch_wrap_number(c10::TensorImpl *tensor) { tensor->set_wrapped_number(true); }

// Its elements, and not the gaps between them.
EXPORT void kb_torch_mark_written(c10::TensorImpl *tensor) {
    if (!tensor->numel()) return;
    const char *start = (const char *)tensor->data();
    if (tensor->is_non_overlapping_and_dense()) return mark(*tensor, start, 0, 0, tensor->numel());
    int64_t axis = tensor->dim(), run = 1;
    while (axis && tensor->strides()[axis - 1] == run) run *= tensor->size(--axis);
    mark(*tensor, start, 0, axis, run);
}
