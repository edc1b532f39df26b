"""Functions that bring a `PageDriver` with no saved games to each of the page's views."""

from tests.helpers.page import expect

PGN = """[Event "Example"]
[Date "2026.05.01"]
[White "First player"]
[Black "Second player"]
[Result "1-0"]

1. e4 e5 2. Nf3 Nc6 3. Bb5 {The Spanish Opening.} a6 (3... Nf6 4. O-O Nxe4 (4... Bc5 5. c3) 5. d4)
4. Ba4 Nf6 5. O-O Be7 6. Re1 b5 7. Bb3 d6 8. c3 O-O 9. h3! Nb8 10. d4 Nbd7 11. Nbd2 Bb7 1-0"""
GO_MOVES = "E5 C5 E7 D3 F3 C7 E2 D2 D8 C8 D9 D6 E6 D4 E4 D7 E3 C9 E8 D5 E9 D1 E1"


def show_play(driver):
    driver.open_model("chess")
    driver.click("e2", "e4", "g1")


def show_analysis(driver):
    driver.load_game("chess", PGN)
    driver.click("#moves button:has-text('Bb5')", "#record-header summary")


def show_new_game(driver):
    driver.open_model("connect4")
    driver.click("#new")


def show_game_choice(driver):
    driver.load_game("chess", f"{PGN}\n\n{PGN}")


def show_recent_games(driver):
    for moves in ("4453", "12"):
        driver.load_game("connect4", moves)
    driver.click("#recent")


def show_promotion(driver):
    driver.load_game("chess", "6nb/5Ppk/7p/8/8/8/8/K7 w - - 0 1")
    driver.click("f7", "f8")


def show_ending_and_forms(driver):
    driver.load_game("connect4", "12234334744")
    driver.click("#export-buttons [aria-label='Copy Link']")
    driver.load_game("connect4", "8")


def show_failure(driver):
    driver.load_game("chess", "e4 f5 Qh5")
    driver.page.context.set_offline(True)
    driver.page.click("#back")
    expect(driver.locate("#retry")).to_be_visible()


def show_go(driver):
    driver.load_game("go9", GO_MOVES)
    driver.click("#territory", "E5")


def show_shogi(driver):
    driver.load_game("shogi", "7g7f 3c3d 8h2b+ 3a2b")
    driver.click("B*")


def show_grid(driver):
    driver.open_model("grid")
    driver.click("#legal-moves button:text-is('4')")


def show_text_board(driver):
    driver.load_game("text", "4 4 3")


def show_atari(driver):
    driver.open_model("pong")
    expect(driver.locate("#candidates tbody tr")).to_have_count(6)
    driver.click("#stop")


def show_login(driver):
    refusal = {"error": {"status": 401, "cause": "no token"}}
    driver.page.route("**/models", lambda route: route.fulfill(status=401, json=refusal))
    driver.page.reload()
    expect(driver.locate("#token")).to_be_focused()


VIEWS = {name[5:]: show for name, show in globals().items() if name.startswith("show_")}
