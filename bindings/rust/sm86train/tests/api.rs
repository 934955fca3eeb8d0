use sm86train::*;

const DEVICES: [&str; 2] = ["cpu", "emu"];

fn assert_refused<T: std::fmt::Debug>(result: Result<T>, kind: ErrorKind, words: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind);
    assert!(error.to_string().contains(words), "{error}");
}

#[test]
fn threads_share_a_device_and_its_tensors() -> Result<()> {
    for name in DEVICES {
        let device = Device::open(name)?;
        let weight = Tensor::new(&device, &[2], &[1.0f32, 2.0])?;
        let normalise = |size: f32| {
            let x = Tensor::new(&device, &[1, 2], &[size, -size])?;
            let mut y = Tensor::zeros(&device, DType::F32, &[1, 2])?;
            let exact = Attributes::new().epsilon(0.0);
            device.call("rms_norm", &[Some(&x), Some(&weight)], &mut [Some(&mut y)], &exact)?;
            y.to_vec::<f32>()
        };
        std::thread::scope(|scope| {
            let threads = [0.25, 1.0, 64.0].map(|size| scope.spawn(move || normalise(size)));
            for thread in threads {
                assert_eq!(thread.join().unwrap().unwrap(), [1.0, -2.0]);
            }
        });
    }
    Ok(())
}

#[test]
fn a_graph_outlives_its_handles_and_trains_on_another_thread() -> Result<()> {
    for name in DEVICES {
        let store = Store::new(&Device::open(name)?, 0)?;
        store.add(Parameter::new("table", &[1, 2]))?;
        let mut graph = Graph::new(&store)?;
        let zero = graph.constant(&[1], &[0i32])?;
        let table = graph.parameter("table")?;
        let [sum, count] = graph.op_with("cross_entropy", &[table, zero], &Attributes::new())?;
        graph.loss(sum, count)?;
        graph.compile(CompileOptions::default())?;
        store.set_optimizer(Optimizer::adamw(), 0.5)?;
        graph.run(Phases::Step)?;
        assert_eq!(store.read("table", Part::Gradient)?, [-0.5, 0.5]);
        assert_eq!(store.observe()?.steps, 1);

        let path = std::env::temp_dir().join(format!("sm86train-{}.store", std::process::id()));
        let loaded = Store::new(&Device::open("cpu")?, 0)?;
        store.save(&path)?;
        loaded.load(&path)?;
        std::fs::remove_file(path).unwrap();
        assert_eq!(loaded.read("table", Part::Value)?, store.read("table", Part::Value)?);

        drop(store);
        let run =
            std::thread::spawn(move || graph.run(Phases::Forward).and(graph.read::<f32>(sum)));
        // Adam's first step moves each logit by the rate.
        assert!((run.join().unwrap()?[0] - (-1.0f32).exp().ln_1p()).abs() < 1e-5);
    }
    Ok(())
}

#[test]
fn a_tied_parameter_is_permuted_and_takes_a_nesterov_step() -> Result<()> {
    let store = Store::new(&Device::open("cpu")?, 0)?;
    store.add(Parameter::new("own", &[2, 3, 4]))?;
    store.tie("other", "own")?;
    let mut graph = Graph::new(&store)?;
    let other = graph.parameter("other")?;
    let [turned] =
        graph.op_with("permute", &[other], &Attributes::new().permutation(&[1, 2, 0]))?;
    assert_eq!(graph.shape(turned)?, [3, 4, 2]);
    let sum = graph.op("sum", &[turned])?;
    graph.loss(sum, Value::NONE)?;
    graph.compile(CompileOptions::default())?;
    store.set_optimizer(Optimizer::sgd(0.5).nesterov(), 1.0)?;
    graph.run(Phases::Step)?;
    assert_eq!(store.read("own", Part::Value)?, [-1.5; 24]);
    Ok(())
}

#[test]
fn zeros_come_in_any_size() -> Result<()> {
    for name in DEVICES {
        let device = Device::open(name)?;
        for size in [0, 1, 600_001] {
            let zeros = Tensor::zeros(&device, DType::I32, &[size])?;
            assert!(zeros.to_vec::<i32>()? == vec![0; size]);
        }
        let huge = Tensor::zeros(&device, DType::U8, &[1 << 50]);
        assert_refused(huge, ErrorKind::OutOfMemory, "allocate");
    }
    Ok(())
}

#[test]
fn mistakes_are_errors_with_their_cause() -> Result<()> {
    assert_refused(Device::open("abacus"), ErrorKind::Invalid, "abacus");
    assert_refused(Device::open("c\0pu"), ErrorKind::Invalid, "null");
    let (device, other) = (Device::open("cpu")?, Device::open("emu")?);
    let none = Attributes::new();
    assert_refused(Tensor::new(&device, &[3], &[1i32]), ErrorKind::Invalid, "do not fill");
    assert_refused(Tensor::zeros(&device, DType::U8, &[usize::MAX]), ErrorKind::Invalid, "large");

    let table = Tensor::zeros(&device, DType::F32, &[2, 2])?;
    let ids = Tensor::new(&device, &[1], &[2i64])?;
    let mut y = Tensor::zeros(&device, DType::F32, &[1, 2])?;
    let inputs = [Some(&table), Some(&ids)];
    assert_refused(ids.to_vec::<f32>(), ErrorKind::Invalid, "I64");
    let elsewhere = other.call("embedding", &inputs, &mut [Some(&mut y)], &none);
    assert_refused(elsewhere, ErrorKind::Invalid, "another device");
    assert_refused(device.call("embedding", &inputs, &mut [], &none), ErrorKind::Invalid, "y");
    device.call("embedding", &inputs, &mut [Some(&mut y)], &none)?;
    drop(ids);
    assert_refused(y.to_vec::<f32>(), ErrorKind::Index, "out of range");

    let mut graph = Graph::new(&Store::new(&device, 0)?)?;
    let input = graph.input(DType::I32, &[2])?;
    graph.compile(CompileOptions::default())?;
    assert_refused(graph.write(input, &[1.0f32, 2.0]), ErrorKind::Invalid, "I32");
    assert_refused(graph.write(input, &[1i32]), ErrorKind::Invalid, "bytes");
    Ok(())
}
