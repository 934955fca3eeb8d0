//! Trains a small network to tell two spirals apart: `cargo run --example spirals [DEVICE]`.
use sm86train::{
    Attributes, CompileOptions, DType, Device, Graph, Optimizer, Parameter, Phases, Result, Store,
    Value,
};

const POINTS: usize = 256;
const WIDTH: usize = 32;
const STEPS: usize = 300;

fn layer(store: &Store, graph: &mut Graph, name: &str, x: Value, outputs: usize) -> Result<Value> {
    let inputs = graph.shape(x)?[1];
    let (weight, bias) = (format!("{name}.weight"), format!("{name}.bias"));
    store
        .add(Parameter::new(&weight, &[outputs, inputs]).normal(0.0, (inputs as f32).powf(-0.5)))?;
    store.add(Parameter::new(&bias, &[outputs]))?;
    let operands = [x, graph.parameter(&weight)?, graph.parameter(&bias)?];
    graph.op("linear", &operands)
}

fn main() -> Result<()> {
    let device = Device::open(&std::env::args().nth(1).unwrap_or("auto".into()))?;
    println!("device: {}", device.name()?);
    let store = Store::new(&device, 1)?;
    let mut graph = Graph::new(&store)?;
    let points = graph.input(DType::F32, &[POINTS, 2])?;
    let labels = graph.input(DType::I32, &[POINTS])?;
    let mut x = points;
    for name in ["first", "second"] {
        x = layer(&store, &mut graph, name, x, WIDTH)?;
        x = graph.op("gelu", &[x])?;
    }
    let logits = layer(&store, &mut graph, "head", x, 2)?;
    let guesses = graph.op("argmax", &[logits])?;
    let [sum, count] = graph.op_with("cross_entropy", &[logits, labels], &Attributes::new())?;
    graph.keep(guesses)?;
    graph.loss(sum, count)?;
    graph.compile(CompileOptions::default())?;
    store.set_optimizer(Optimizer::adamw().max_norm(1.0), 0.02)?;

    let arms: Vec<i32> = (0..POINTS as i32).map(|point| point % 2).collect();
    let places = arms.iter().enumerate().flat_map(|(point, arm)| {
        let radius = 0.2 + 2.0 * point as f32 / POINTS as f32;
        let angle = 4.0 * radius + *arm as f32 * std::f32::consts::PI;
        [radius * angle.cos(), radius * angle.sin()]
    });
    graph.write(points, &places.collect::<Vec<f32>>())?;
    graph.write(labels, &arms)?;
    for step in 1..=STEPS {
        graph.run(Phases::Step)?;
        if step % 50 == 0 {
            println!("step {step} loss {:.4}", store.observe()?.loss);
        }
    }
    let guessed = graph.read::<i32>(guesses)?;
    let right = guessed.iter().zip(&arms).filter(|(guess, arm)| guess == arm).count();
    println!("{right} of {POINTS} right");
    Ok(())
}
